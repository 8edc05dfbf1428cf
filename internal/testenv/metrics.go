package testenv

import (
	"bufio"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Metrics reads a node's admin port. Names include their labels. It returns nothing if
// the node does not answer.
func Metrics(adminURL string) map[string]float64 {
	client := http.Client{Timeout: time.Minute}
	response, err := client.Get(adminURL + "/metrics")
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	values := map[string]float64{}
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		name, text, _ := strings.Cut(lines.Text(), " ")
		value, err := strconv.ParseFloat(text, 64)
		if err == nil {
			values[name] = value
		}
	}
	return values
}

// IsCaughtUp reports whether nothing of an outage or a loss of data is left on a node.
func IsCaughtUp(adminURL string) bool {
	metrics := Metrics(adminURL)
	return metrics["weir_store_up"] == 1 && metrics["weir_store_catching_up"] == 0 && metrics["weir_store_unwritten"] == 0
}
