// Package conflist puts the CNI plugin on a node and keeps it in the primary network's chain, while that network's
// owner rewrites or replaces its file. Every write is atomic, and a file that does not parse is never touched.
package conflist

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/cni/internal/nodefile"
	"github.com/mizzen-mesh/mizzen/cni/internal/protocol"
)

// Style is how the plugin joins the network.
type Style int

// The styles.
const (
	// Chained adds an entry to the primary file.
	Chained Style = iota
	// Owned leaves the primary file alone, and keeps a copy with our entry under a name that sorts first.
	Owned
	// Standalone writes a network of our plugin alone.
	Standalone
)

const (
	listExtension  = ".conflist"
	standaloneName = "YYY-istio-cni.conf"
	// folderName is our file among a network's plugins, which run in the order of their names.
	folderName = "zzz-istio-cni.conf"
)

// Options say where and how to install.
type Options struct {
	ConfDir, BinDir string
	// Source is the plugin's program.
	Source string
	Style  Style
	// ConfName names the primary file, or for Standalone the file to write. It may be empty.
	ConfName string
	// OwnedName is the file that Owned writes.
	OwnedName string
	// Mode is for files that we write whole.
	Mode  fs.FileMode
	Entry protocol.Entry
}

// Installer is for one goroutine at a time.
type Installer struct {
	options Options
	program program
}

// New touches nothing.
func New(options Options) *Installer {
	options.Entry.OwnsFile = options.Style != Chained
	return &Installer{options, program{source: options.Source, target: filepath.Join(options.BinDir, protocol.PluginName)}}
}

// ensure installs whatever is missing or wrong, and returns the paths that it wrote. It writes nothing unless the
// folders exist and the primary file is usable.
func (in *Installer) ensure() (written []string, err error) {
	if _, err := os.Stat(in.options.BinDir); err != nil {
		return nil, fmt.Errorf("the node's folder of CNI programs is missing: %w", err)
	}
	own, others, err := in.list()
	if err != nil {
		return nil, fmt.Errorf("the node's CNI configuration folder is missing: %w", err)
	}
	target, write, err := in.plan(others)
	if err != nil {
		return nil, err
	}
	// The program goes first: an entry without it fails every pod.
	if changed, err := in.program.ensure(); err != nil {
		return nil, fmt.Errorf("install the plugin: %w", err)
	} else if changed {
		written = append(written, in.program.target)
	}
	if write != nil {
		if err := write(); err != nil {
			return written, err
		}
		written = append(written, target)
	}
	// A file of ours from another style, or under another name, could sort ahead.
	for _, path := range own {
		if path != target {
			err = errors.Join(err, nodefile.Remove(path))
		}
	}
	return written, err
}

// plan returns the file that should hold our entry and, unless it already does, how to write it.
func (in *Installer) plan(others []string) (target string, write func() error, err error) {
	o := in.options
	if o.Style == Standalone {
		name := cmp.Or(o.ConfName, standaloneName)
		path := filepath.Join(o.ConfDir, name)
		if _, doc, err := load(path); err == nil && slices.ContainsFunc(doc.plugins, func(p json.RawMessage) bool { return !isOurs(p) }) {
			return "", nil, fmt.Errorf("CNI configuration %s is another plugin's, and a standalone file would replace it; change CNI_CONF_NAME", path)
		}
		return in.planOwnFile(name, standalone(o.Entry, filepath.Ext(name) == listExtension))
	}
	path, err := in.primary(others)
	if err != nil {
		return "", nil, err
	}
	file, doc, err := load(path)
	if err != nil {
		return "", nil, err
	}
	if in.onlyInFolder(doc) {
		return in.planOwnFile(filepath.Join(doc.folder, folderName), append(encode(o.Entry), '\n'))
	}
	changed, err := doc.insert(o.Entry)
	if err != nil {
		return "", nil, fmt.Errorf("CNI configuration %s: %w", path, err)
	}
	switch {
	case o.Style == Owned && filepath.Base(others[0]) < o.OwnedName:
		return "", nil, fmt.Errorf("CNI configuration %s sorts before our %s, so the runtime would not call the plugin", others[0], o.OwnedName)
	case o.Style == Owned:
		return in.planOwnFile(o.OwnedName, doc.bytes())
	case !changed:
		return path, nil, nil
	}
	if target = path; filepath.Ext(path) != listExtension {
		if target, err = listFor(path, others); err != nil {
			return "", nil, err
		}
		doc.fields[convertedKey] = encode(filepath.Base(path))
	}
	return target, func() error {
		if err := file.writeAs(target, doc.bytes()); err != nil || target == path {
			return err
		}
		return nodefile.Remove(path)
	}, nil
}

// onlyInFolder reports whether all of a network's plugins are files in its folder. Those run after the inlined ones,
// so ours has to be there too.
func (in *Installer) onlyInFolder(doc *document) bool {
	if doc.folder == "" || len(doc.plugins) > 0 {
		return false
	}
	entries, _ := os.ReadDir(filepath.Join(in.options.ConfDir, doc.folder)) // Without it, the list has no plugin.
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return filepath.Ext(e.Name()) == ".conf" && e.Name() != folderName })
}

// listFor names the list that a single plugin's file becomes. It keeps that file's place in the order, which decides
// the node's network, and replaces no file but an earlier list of the same origin.
func listFor(path string, others []string) (string, error) {
	for _, target := range []string{stem(path) + listExtension, path + listExtension} {
		if !slices.ContainsFunc(others, func(other string) bool {
			if other == target {
				_, doc, err := load(other)
				return err != nil || !bytes.Equal(doc.fields[convertedKey], encode(filepath.Base(path)))
			}
			return other != path && (other < path) != (other < target)
		}) {
			return target, nil
		}
	}
	return "", fmt.Errorf("CNI configuration %s has to become a list, and that would replace another file or change their order; make it a %s", path, listExtension)
}

func (in *Installer) planOwnFile(name string, contents []byte) (target string, write func() error, err error) {
	target = filepath.Join(in.options.ConfDir, name)
	if file, err := readShared(target); err == nil && bytes.Equal(file.contents, contents) && file.mode == in.options.Mode {
		return target, nil, nil
	}
	return target, func() error { return nodefile.Write(target, contents, in.options.Mode) }, nil
}

func (in *Installer) primary(paths []string) (string, error) {
	name := in.options.ConfName
	for _, path := range paths {
		if name == "" || stem(filepath.Base(path)) == stem(name) || filepath.Base(path) == name+listExtension {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s has no %s yet; is it the folder that the node's network plugin writes to?",
		in.options.ConfDir, cmp.Or(name, "CNI configuration"))
}

// list returns the files that a runtime would load, in its order: those that we wrote whole, and the rest.
func (in *Installer) list() (own, others []string, err error) {
	entries, err := os.ReadDir(in.options.ConfDir)
	for _, entry := range entries {
		inFolder := filepath.Join(in.options.ConfDir, entry.Name(), folderName)
		if _, err := os.Stat(inFolder); err == nil {
			own = append(own, inFolder)
		}
		if entry.IsDir() || !slices.Contains([]string{".conf", listExtension, ".json"}, filepath.Ext(entry.Name())) {
			continue
		}
		path := filepath.Join(in.options.ConfDir, entry.Name())
		if _, doc, err := load(path); entry.Name() == in.options.OwnedName || err == nil && doc.ownedByUs() {
			own = append(own, path)
		} else {
			others = append(others, path)
		}
	}
	return own, others, err
}

// Remove takes our entry out of every file, and then deletes the program.
func (in *Installer) Remove() error {
	own, others, err := in.list()
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	for _, path := range own {
		err = errors.Join(err, nodefile.Remove(path))
	}
	for _, path := range others {
		file, doc, unusable := load(path)
		switch {
		case unusable != nil && bytes.Contains(file.contents, encode(protocol.PluginName)):
			err = errors.Join(err, unusable)
		case unusable != nil || !doc.remove():
		case len(doc.plugins) == 0:
			err = errors.Join(err, nodefile.Remove(path))
		default:
			err = errors.Join(err, file.writeAs(path, doc.bytes()))
		}
	}
	if err != nil {
		return err
	}
	return nodefile.Remove(in.program.target)
}

func load(path string) (shared, *document, error) {
	file, err := readShared(path)
	if err != nil {
		return file, nil, err
	}
	doc, err := parse(file.contents, filepath.Ext(path) == listExtension)
	if err != nil {
		return file, nil, fmt.Errorf("CNI configuration %s: %w", path, err)
	}
	return file, doc, nil
}

func stem(path string) string { return strings.TrimSuffix(path, filepath.Ext(path)) }
