//go:build linux

package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// An engine is the command under test, in a process group of its own.
type engine struct {
	args      []string
	mode, dir string
	log       *os.File
	brokerPID string
	cmd       *exec.Cmd
	done      chan struct{}
}

func newEngine(o options, prefix string) (*engine, error) {
	dir, err := os.MkdirTemp("", prefix)
	if err != nil {
		return nil, err
	}
	e := &engine{args: append(slices.Clone(o.command), o.job, o.broker, prefix, dir), mode: "throughput", dir: dir}
	if o.mode == "latency" {
		e.mode = o.mode
	}
	_, port, _ := net.SplitHostPort(o.broker)
	pid, _ := os.ReadFile(filepath.Join(os.TempDir(), "yardstick-kafka-"+port, "pid"))
	e.brokerPID = strings.TrimSpace(string(pid))
	e.log, err = os.Create(filepath.Join(os.TempDir(), "yardstick-engine.log"))
	return e, err
}

func (e *engine) start() error {
	cmd := exec.Command(e.args[0], e.args[1:]...)
	cmd.Env = append(os.Environ(), "YARDSTICK_MODE="+e.mode)
	cmd.Stdout, cmd.Stderr = e.log, e.log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	done := make(chan struct{})
	e.cmd, e.done = cmd, done
	go func() {
		_ = cmd.Wait() // exited reports the state
		close(done)
	}()
	return nil
}

func (e *engine) exited() error {
	select {
	case <-e.done:
		return fmt.Errorf("the engine ended: %s", e.cmd.ProcessState)
	default:
		return nil
	}
}

func (e *engine) kill() {
	if e.cmd != nil {
		_ = syscall.Kill(-e.cmd.Process.Pid, syscall.SIGKILL) // it may be gone already
		<-e.done
	}
}

func (e *engine) close() {
	e.kill()
	_ = os.RemoveAll(e.dir)
}

func (e *engine) logTail() string {
	log, _ := os.ReadFile(e.log.Name())
	return fmt.Sprintf("the end of %s:\n%s", e.log.Name(), log[max(0, len(log)-2000):])
}

type usage struct{ engineCPU, brokerCPU, brokerBytes, peakKB float64 }

func (e *engine) usage() usage {
	var u usage
	procs, _ := filepath.Glob("/proc/[0-9]*")
	for _, proc := range procs {
		stat, _ := os.ReadFile(proc + "/stat")
		f := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		if len(f) < 13 {
			continue
		}
		cpu := (number(f[11]) + number(f[12])) / 100 // utime and stime, in clock ticks
		switch {
		case f[2] == strconv.Itoa(e.cmd.Process.Pid):
			u.engineCPU += cpu
			u.peakKB += field(proc+"/status", "VmHWM:")
		case filepath.Base(proc) == e.brokerPID:
			u.brokerCPU, u.brokerBytes = cpu, field(proc+"/io", "write_bytes:")
		}
	}
	return u
}

func (u usage) addTo(r report, before usage) {
	r["engine_cpu_s"] = round(u.engineCPU - before.engineCPU)
	r["broker_cpu_s"] = round(u.brokerCPU - before.brokerCPU)
	r["broker_written_mb"] = int((u.brokerBytes - before.brokerBytes) / 1e6)
	r["peak_rss_mb"] = int(u.peakKB / 1024)
}

func field(path, name string) float64 {
	content, _ := os.ReadFile(path)
	words := strings.Fields(string(content))
	if i := slices.Index(words, name); i >= 0 {
		return number(words[i+1])
	}
	return 0
}

func number(s string) float64 {
	x, _ := strconv.ParseFloat(s, 64)
	return x
}
