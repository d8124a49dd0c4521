package harness

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Process is a running program whose output goes to a file.
type Process struct {
	cmd   *exec.Cmd
	log   string
	ended chan struct{}
}

// Start runs a program in dir. It is killed if the caller dies.
func Start(dir string, env []string, program string, args ...string) (*Process, error) {
	log, err := os.CreateTemp(dir, filepath.Base(program)+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &Process{cmd: exec.Command(program, args...), log: log.Name(), ended: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = dir, append(os.Environ(), env...), log, log
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	started := make(chan error)
	go func() {
		// The signal follows the death of the thread that started the child, so that thread has to stay.
		runtime.LockOSThread()
		defer close(p.ended)
		err := p.cmd.Start()
		started <- err
		if err == nil {
			_ = p.cmd.Wait()
		}
	}()
	return p, <-started
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log is all that the program has printed.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.log)
	return string(text)
}

// Stop kills the program and waits for it.
func (p *Process) Stop() {
	_ = p.cmd.Process.Kill()
	<-p.ended
}

// Terminate asks the program to stop, and returns its exit status.
func (p *Process) Terminate() (int, error) {
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Wait returns the exit status of a program that ends by itself.
func (p *Process) Wait() (int, error) {
	select {
	case <-p.ended:
		return p.cmd.ProcessState.ExitCode(), nil
	case <-time.After(Timeout):
		return 0, fmt.Errorf("%s is still running:\n%s", p.cmd.Path, p.Log())
	}
}

// Ended reports whether the program has exited.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Ports lie below the ephemeral range, so no outgoing connection takes one. Each suite starts at its own place.
var (
	firstPort = rand.Int32N(20000)
	portsUsed atomic.Int32
)

// FreeAddr returns a loopback address that nothing listens on.
func FreeAddr() string {
	for {
		addr := "127.0.0.1:" + strconv.Itoa(int(10000+(firstPort+portsUsed.Add(1))%20000))
		if l, err := net.Listen("tcp", addr); err == nil {
			_ = l.Close()
			return addr
		}
	}
}

// CPU is the processor time that it has used.
func (p *Process) CPU(t testing.TB) time.Duration {
	t.Helper()
	var used unix.Timespec
	Must(t, unix.ClockGettime(int32(^p.PID()<<3|2), &used)) // As clock_getcpuclockid numbers a process's clock.
	return time.Duration(used.Nano())
}
