package cli

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
)

// reportFlags choose the forms in which an analysis is written.
type reportFlags struct {
	JSON bool   `name:"json" help:"Print JSON instead of text."`
	HTML string `name:"html" placeholder:"FILE" help:"Also write a self-contained page with pictures."`
}

type analysis interface {
	WriteText(io.Writer) error
	WriteHTML(io.Writer) error
}

// write prints first, so that a bad file name does not lose a long run.
func (f *reportFlags) write(con *console, report analysis) (err error) {
	if f.JSON {
		encoder := json.NewEncoder(con.out)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(report)
	} else {
		err = report.WriteText(con.out)
	}
	if err != nil {
		return err
	}
	return save(f.HTML, report.WriteHTML)
}

// save does nothing without a path.
func save(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	return os.WriteFile(path, content.Bytes(), 0o666)
}
