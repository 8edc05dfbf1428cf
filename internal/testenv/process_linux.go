package testenv

import (
	"os"
	"os/exec"
	"syscall"
)

func tieToParent(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	// Unlike SIGKILL, this lets a server end its workers.
	cmd.SysProcAttr.Pdeathsig = syscall.SIGTERM
}

func killGroup(p *os.Process) {
	_ = syscall.Kill(-p.Pid, syscall.SIGKILL) // it may have just ended
}
