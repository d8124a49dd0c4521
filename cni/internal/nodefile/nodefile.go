// Package nodefile changes files that other programs on the node may read at any moment.
package nodefile

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Write gives path these contents and this mode, so that a reader or a reboot sees the old file or the new one.
func Write(path string, contents []byte, mode fs.FileMode) error {
	return Replace(path, bytes.NewReader(contents), mode, nil)
}

// Replace calls lastCheck, if there is one, just before the new file takes the old one's place. The temporary file's
// name is one that runtimes do not load, and is fixed so that a crash leaves at most one behind.
func Replace(path string, contents io.Reader, mode fs.FileMode, lastCheck func() error) error {
	temporary := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".mizzen-tmp")
	if err := Remove(temporary); err != nil {
		return err
	}
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(temporary)
	_, err = io.Copy(file, contents)
	if err = errors.Join(err, file.Chmod(mode), file.Sync(), file.Close()); err != nil {
		return err
	}
	if lastCheck != nil {
		if err := lastCheck(); err != nil {
			return err
		}
	}
	return os.Rename(temporary, path)
}

// Remove succeeds also if there is no such file.
func Remove(path string) error {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
