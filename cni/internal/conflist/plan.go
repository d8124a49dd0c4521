package conflist

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/mizzen-mesh/mizzen/cni/internal/nodefile"
)

// plan says where our entry belongs.
type plan struct {
	// target is the file that should hold the entry. write is nil if it already does.
	target string
	write  func() error
	// present says that an entry of ours is in use already, in whatever form.
	present bool
	// peers are programs that whoever calls our plugin would find in the same way. There is at least one.
	peers []string
}

func (in *Installer) plan(own, others []string) (plan, error) {
	o := in.options
	if o.Style == Standalone {
		return in.planStandalone(others)
	}
	path, err := in.primary(others)
	if err != nil {
		return plan{}, err
	}
	file, doc, err := load(path)
	if err != nil {
		return plan{}, err
	}
	p := plan{target: path, peers: []string{in.primaryProgram(doc)}}
	p.present = slices.ContainsFunc(doc.plugins, isOurs) || slices.ContainsFunc(own, func(ours string) bool {
		if filepath.Base(ours) == folderName {
			return ours == filepath.Join(o.ConfDir, doc.folder, folderName)
		}
		return ours < others[0]
	})
	if in.onlyInFolder(doc) {
		return in.withOwnFile(p, filepath.Join(doc.folder, folderName), append(encode(o.Entry), '\n')), nil
	}
	changed, err := doc.insert(o.Entry)
	if err != nil {
		return plan{}, fmt.Errorf("CNI configuration %s: %w", path, err)
	}
	switch {
	case o.Style == Owned && filepath.Base(others[0]) < o.OwnedName:
		return plan{}, fmt.Errorf(
			"CNI configuration %s sorts before Mizzen's %s, so the runtime would not call the plugin",
			others[0], o.OwnedName)
	case o.Style == Owned:
		return in.withOwnFile(p, o.OwnedName, doc.bytes()), nil
	case !changed:
		return p, nil
	}
	if filepath.Ext(path) != listExtension {
		if p.target, err = listFor(path, others); err != nil {
			return plan{}, err
		}
		doc.fields[convertedKey] = encode(filepath.Base(path))
	}
	p.write = func() error {
		if err := file.writeAs(p.target, doc.bytes()); err != nil || p.target == path {
			return err
		}
		return nodefile.Remove(path)
	}
	return p, nil
}

// planStandalone is for Multus's own folder of networks, or for the runtime's. In the runtime's, the first file is the
// pod network, and that must never be ours.
func (in *Installer) planStandalone(others []string) (plan, error) {
	name := cmp.Or(in.options.ConfName, standaloneName)
	path := filepath.Join(in.options.ConfDir, name)
	_, existing, err := load(path)
	if err == nil && in.primaryProgram(existing) != "" {
		return plan{},
			fmt.Errorf("CNI configuration %s belongs to another plugin, and a standalone file would replace it; "+
				"change CNI_CONF_NAME", path)
	}
	p := plan{present: err == nil, peers: slices.Clone(multusPrograms)}
	for _, other := range others {
		var primary string
		if _, doc, err := load(other); err == nil {
			primary = in.primaryProgram(doc)
		}
		switch isMultus := slices.Contains(multusPrograms, primary); {
		case primary == "":
			continue
		case isMultus && path < other:
			return plan{},
				fmt.Errorf("a standalone file %s would sort before %s and become the pod network; change CNI_CONF_NAME",
					path, other)
		case !isMultus && other < path:
			p.peers = append(p.peers, primary)
		}
		break
	}
	return in.withOwnFile(p, name, standalone(in.options.Entry, filepath.Ext(name) == listExtension)), nil
}

// onlyInFolder reports whether all of a network's plugins are files in its folder. Those run after the inlined ones,
// so ours has to be there too.
func (in *Installer) onlyInFolder(doc *document) bool {
	if doc.folder == "" || len(doc.plugins) > 0 {
		return false
	}
	entries, _ := os.ReadDir(filepath.Join(in.options.ConfDir, doc.folder)) // Without it, the list has no plugin.
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		return filepath.Ext(e.Name()) == ".conf" && e.Name() != folderName
	})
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
	return "",
		fmt.Errorf("CNI configuration %s must be converted to a list, but that would replace another file or change "+
			"the order of the files; convert it to a %s yourself", path, listExtension)
}

// withOwnFile completes p with a file that we write whole.
func (in *Installer) withOwnFile(p plan, name string, contents []byte) plan {
	p.target = filepath.Join(in.options.ConfDir, name)
	if file, err := readShared(p.target); err != nil || !bytes.Equal(file.contents, contents) ||
		file.mode != in.options.Mode {
		p.write = func() error { return nodefile.Write(p.target, contents, in.options.Mode) }
	}
	return p
}

func (in *Installer) primary(paths []string) (string, error) {
	name := in.options.ConfName
	for _, path := range paths {
		if name == "" || stem(filepath.Base(path)) == stem(name) || filepath.Base(path) == name+listExtension {
			return path, nil
		}
	}
	return "", fmt.Errorf(
		"the node's folder %s has no %s yet; if the node's network plugin writes to another, set cni.cniConfDir",
		in.options.ConfDir, cmp.Or(name, "CNI configuration"))
}
