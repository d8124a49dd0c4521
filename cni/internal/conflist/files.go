package conflist

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/mizzen-mesh/mizzen/cni/internal/nodefile"
)

// shared is a file that another program owns, as we read it.
type shared struct {
	path     string
	contents []byte
	mode     fs.FileMode
}

func readShared(path string) (shared, error) {
	info, err := os.Stat(path)
	if err != nil {
		return shared{}, err
	}
	contents, err := os.ReadFile(path)
	return shared{path, contents, info.Mode().Perm()}, err
}

// writeAs writes contents to path, unless the owner has changed the file since we read it. A symbolic link at path is
// replaced and its target left alone.
func (s shared) writeAs(path string, contents []byte) error {
	return nodefile.Replace(path, bytes.NewReader(contents), s.mode, func() error {
		if now, err := os.ReadFile(s.path); err != nil || !bytes.Equal(now, s.contents) {
			return fmt.Errorf("%s changed while the agent was editing it", s.path)
		}
		return nil
	})
}

// program keeps target a copy of source.
type program struct {
	source, target string
	verified       fs.FileInfo // The target, when it was last known to be right.
}

func (p *program) ensure() (changed bool, err error) {
	info, err := os.Stat(p.target)
	if err == nil && p.verified != nil && os.SameFile(info, p.verified) && info.ModTime().Equal(p.verified.ModTime()) &&
		info.Mode() == p.verified.Mode() {
		return false, nil
	}
	want, err := digest(p.source)
	if err != nil {
		return false, err
	}
	if got, err := digest(p.target); err != nil || got != want || info == nil || info.Mode().Perm() != 0o755 {
		source, err := os.Open(p.source)
		if err != nil {
			return false, err
		}
		defer source.Close()
		if err := nodefile.Replace(p.target, source, 0o755, nil); err != nil {
			return false, err
		}
		changed = true
	}
	p.verified, err = os.Stat(p.target)
	return changed, err
}

func digest(path string) (sum [sha256.Size]byte, err error) {
	file, err := os.Open(path)
	if err != nil {
		return sum, err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return [sha256.Size]byte(hash.Sum(nil)), err
}
