//go:build !linux

package testenv

import (
	"os"
	"os/exec"
)

// tieToParent leaves the child in the test's process group, where Ctrl-C reaches it.
func tieToParent(*exec.Cmd) {}

func killGroup(p *os.Process) {
	_ = p.Kill() // it may have just ended
}
