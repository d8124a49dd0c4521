// Package visit runs work on a thread that is in another network namespace. Sockets that the work opens stay there.
package visit

import (
	"errors"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// OwnNetns is the path of the calling thread's network namespace.
const OwnNetns = "/proc/thread-self/ns/net"

// The main thread is kept for the main goroutine, so that it never visits. /proc shows a process in that thread's
// namespace, and whoever went by it would take the pod's namespace for ours.
func init() { runtime.LockOSThread() }

// Netns calls work inside the namespace that is open as netns.
func Netns(netns *os.File, work func() error) error {
	return run(func() error { return enter(netns) }, work)
}

// NewNetns calls work inside an empty namespace, which lives for as long as anything of it is open.
func NewNetns(work func() error) error {
	return run(func() error { return os.NewSyscallError("unshare", unix.Unshare(unix.CLONE_NEWNET)) }, work)
}

func enter(netns *os.File) error {
	return os.NewSyscallError("setns", unix.Setns(int(netns.Fd()), unix.CLONE_NEWNET))
}

func run(leave, work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := os.Open(OwnNetns)
		if err != nil {
			runtime.UnlockOSThread()
			done <- err
			return
		}
		if err = leave(); err == nil {
			err = work()
		}
		// A thread that cannot go home stays locked, and so ends with this goroutine.
		stranded := enter(home)
		if stranded == nil {
			runtime.UnlockOSThread()
		}
		home.Close()
		done <- errors.Join(err, stranded)
	}()
	return <-done
}
