//go:build unix

package multilang

import (
	"errors"
	"io/fs"
	"os/exec"
	"syscall"
)

// guardScript waits for its input to end, which happens however the runner dies, and then kills its own process group.
const guardScript = `read -r _; rm -rf -- "$1"; kill -s KILL 0`

// startConfined starts cmd in a process group of its own that does not outlive this process. kill ends the group.
func startConfined(cmd *exec.Cmd, pidDir string) (kill func(), err error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(cmd.SysProcAttr)
	guard := exec.Command("/bin/sh", "-c", guardScript, "freshet-guard", pidDir)
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := guard.StdinPipe(); err != nil { // guard keeps our end open until Wait
		return nil, err
	}
	switch err := guard.Start(); {
	case errors.Is(err, fs.ErrNotExist):
		// A container image with no shell, where every process ends with the first.
		return func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }, cmd.Start()
	case err != nil:
		return nil, err
	}
	cmd.SysProcAttr.Pgid = guard.Process.Pid
	kill = func() {
		_ = syscall.Kill(-guard.Process.Pid, syscall.SIGKILL) // the id is still ours, since the guard is not yet reaped
		_ = guard.Wait()
	}
	if err := cmd.Start(); err != nil {
		kill()
		return nil, err
	}
	return kill, nil
}
