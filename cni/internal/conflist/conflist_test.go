package conflist

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/containernetworking/cni/libcni"

	"github.com/mizzen-mesh/mizzen/cni/internal/nodetest"
	"github.com/mizzen-mesh/mizzen/cni/internal/protocol"
	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
)

const (
	list   = `{"cniVersion": "1.0.0", "name": "net", "disableGC": true, "plugins": [{"type": "bridge", "big": 9007199254740993}, {"type": "portmap"}]}`
	single = `{"cniVersion": "0.4.0", "name": "solo", "type": "ptp"}`
)

var (
	check = nodetest.Check
	// primaryPrograms are on every new node.
	primaryPrograms = []string{"bridge", "ptp", "multus"}
)

func withPlugins(plugins string) string {
	return `{"cniVersion": "1.0.0", "name": "net", "plugins": [` + plugins + `]}`
}

func newNode(t *testing.T, files map[string]string) Options {
	o := Options{
		ConfDir: t.TempDir(), BinDir: t.TempDir(), Source: filepath.Join(t.TempDir(), "source"),
		OwnedName: "02-istio-cni.conflist", Mode: 0o600,
		Entry: protocol.Entry{
			Type: protocol.PluginName, Version: protocol.Version, RunDir: "/run/x", Rule: enrol.Default(),
		},
	}
	check(t, os.WriteFile(o.Source, []byte("program"), 0o644))
	for _, name := range primaryPrograms {
		check(t, os.WriteFile(filepath.Join(o.BinDir, name), nil, 0o755))
	}
	for name, contents := range files {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(o.ConfDir, name)), 0o755))
		check(t, os.WriteFile(filepath.Join(o.ConfDir, name), []byte(contents), 0o644))
	}
	return o
}

// seen describes the node as the runtime's own library reads it: our program, then each file's network and plugins.
func seen(o Options) string {
	var lines []string
	for _, folder := range []string{o.BinDir, o.ConfDir} {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			if folder == o.BinDir && entry.Name() != protocol.PluginName {
				continue
			}
			line, path := entry.Name(), filepath.Join(folder, entry.Name())
			if network, err := libcni.ConfListFromFile(path); err == nil && len(network.Plugins) > 0 {
				line += fmt.Sprintf(" %s %s:", network.Name, network.CNIVersion)
				for _, plugin := range network.Plugins {
					line += " " + plugin.Network.Type
				}
			}
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "; ")
}

func TestEnsureAndRemove(t *testing.T) {
	const chained, plain = "10-a.conflist net 1.0.0: bridge portmap istio-cni",
		"10-a.conflist net 1.0.0: bridge portmap"
	for name, c := range map[string]struct {
		files              map[string]string
		style              Style
		confName           string
		installed, removed string
	}{
		"a list": {files: map[string]string{"10-a.conflist": list}, installed: chained,
			removed: plain},
		"a byte-order mark and CRLF": {files: map[string]string{
			"10-a.conflist": "\ufeff" + strings.ReplaceAll(list, " ", "\r\n"),
		}, installed: chained, removed: plain},
		"other files": {
			files:     map[string]string{"00-kubeconfig": "x", "10-a.conflist": list, "20-b.conflist": "{"},
			installed: "00-kubeconfig; " + chained + "; 20-b.conflist",
			removed:   "00-kubeconfig; " + plain + "; 20-b.conflist",
		},
		"a single plugin": {
			files:     map[string]string{"10-a.conf": single},
			installed: "10-a.conflist solo 0.4.0: ptp istio-cni", removed: "10-a.conflist solo 0.4.0: ptp",
		},
		"a single plugin too old to chain": {
			files:     map[string]string{"10-a.json": `{"name": "old", "type": "ptp"}`},
			installed: "10-a.conflist old 0.3.1: ptp istio-cni", removed: "10-a.conflist old 0.3.1: ptp",
		},
		"a single plugin beside a list of its name": {
			files:     map[string]string{"10-a.conf": single, "10-a.conflist": list},
			installed: "10-a.conf.conflist solo 0.4.0: ptp istio-cni; " + plain,
			removed:   "10-a.conf.conflist solo 0.4.0: ptp; " + plain,
		},
		"a single plugin that its owner has written again": {
			files: map[string]string{
				"10-a.conf":     single,
				"10-a.conflist": strings.Replace(list, "{", `{"`+convertedKey+`": "10-a.conf",`, 1),
			},
			installed: "10-a.conflist solo 0.4.0: ptp istio-cni", removed: "10-a.conflist solo 0.4.0: ptp",
		},
		"a single plugin whose list would sort later": {
			files:     map[string]string{"10-a.conf": single, "10-a.config.conflist": list},
			installed: "10-a.conf.conflist solo 0.4.0: ptp istio-cni; 10-a.config.conflist net 1.0.0: bridge portmap",
			removed:   "10-a.conf.conflist solo 0.4.0: ptp; 10-a.config.conflist net 1.0.0: bridge portmap",
		},
		"a single plugin beside a folder of its network's name": {
			files:     map[string]string{"10-a.conf": single, "solo/1.conf": `{"type": "tuning"}`},
			installed: "10-a.conflist solo 0.4.0: ptp istio-cni; solo", removed: "10-a.conflist solo 0.4.0: ptp; solo",
		},
		"plugins in the network's folder": {
			files: map[string]string{
				"10-a.conflist": `{"cniVersion": "1.1.0", "name": "net"}`, "net/1.conf": `{"type": "bridge"}`,
			},
			installed: "10-a.conflist net 1.1.0: bridge istio-cni; net",
			removed:   "10-a.conflist net 1.1.0: bridge; net",
		},
		"a list of versions": {
			files: map[string]string{
				"10-a.conflist": strings.Replace(list, `"cniVersion": "1.0.0"`, `"cniVersions": ["0.2.0", "1.0.0"]`, 1),
			},
			installed: chained, removed: plain,
		},
		"standalone, as a list": {
			files: map[string]string{"10-a.conflist": list}, style: Standalone, confName: "20-b.conflist",
			installed: plain + "; 20-b.conflist istio-cni 0.3.1: istio-cni", removed: plain,
		},
		"Istio's entries": {
			files: map[string]string{
				"10-a.conflist": withPlugins(
					`{"type": "bridge"}, {"type": "istio-cni"}, {"type": "portmap"}, {"type": "istio-cni"}`),
			},
			installed: chained, removed: plain,
		},
		"a named file": {
			files:     map[string]string{"05-b.conflist": withPlugins(`{"type": "ptp"}`), "10-a.conflist": list},
			confName:  "10-a.conf",
			installed: "05-b.conflist net 1.0.0: ptp; " + chained, removed: "05-b.conflist net 1.0.0: ptp; " + plain,
		},
		"an owned copy": {
			files: map[string]string{"10-a.conflist": list}, style: Owned,
			installed: "02-istio-cni.conflist net 1.0.0: bridge portmap istio-cni; " + plain, removed: plain,
		},
		"an owned copy that is no longer wanted": {
			files: map[string]string{
				"01-mine.conflist": withPlugins(`{"type": "ptp"}, {"type": "istio-cni", "owns_file": true}`),
				"10-a.conflist":    list,
			},
			installed: chained, removed: plain,
		},
		"standalone": {files: map[string]string{"10-a.conflist": list}, style: Standalone,
			installed: plain + "; YYY-istio-cni.conf", removed: plain},
	} {
		t.Run(name, func(t *testing.T) {
			o := newNode(t, c.files)
			o.Style, o.ConfName = c.style, c.confName
			nodetest.Must(New(o).ensure())(t)
			check(t, nodetest.Equal(seen(o), "istio-cni; "+c.installed))
			if again := nodetest.Must(New(o).ensure())(t); len(again) > 0 {
				t.Errorf("the next agent rewrote %v", again)
			}
			check(t, errors.Join(New(o).Remove(), New(o).Remove(), nodetest.Equal(seen(o), c.removed)))
		})
	}
}

func TestTheOwnersFileKeepsItsModeAndFields(t *testing.T) {
	o := newNode(t, map[string]string{"10-a.conflist": list})
	path := filepath.Join(o.ConfDir, "10-a.conflist")
	check(t, os.Chmod(path, 0o640))
	nodetest.Must(New(o).ensure())(t)
	var got struct {
		DisableGC bool
		Plugins   []struct {
			Big int64
			protocol.Entry
		}
	}
	check(t, json.Unmarshal(nodetest.Must(os.ReadFile(path))(t), &got))
	if mode := nodetest.Must(os.Stat(path))(t).Mode(); mode != 0o640 || !got.DisableGC ||
		got.Plugins[0].Big != 9007199254740993 || got.Plugins[2].RunDir != "/run/x" {
		t.Errorf("mode %v, contents %+v", mode, got)
	}
}

func TestAnEntryWithEmptySelectorsIsWrittenOnce(t *testing.T) {
	o := newNode(t, map[string]string{"10-a.conflist": list})
	o.Entry.Selectors = []enrol.Pair{
		{Pod: enrol.Selector{MatchLabels: map[string]string{}},
			Namespace: enrol.Selector{MatchExpressions: []enrol.Requirement{}}},
	}
	nodetest.Must(New(o).ensure())(t)
	if again := nodetest.Must(New(o).ensure())(t); len(again) > 0 {
		t.Errorf("the next round rewrote %v", again)
	}
}

func TestAnUnusableNodeIsLeftAlone(t *testing.T) {
	for want, c := range map[string]struct {
		files  map[string]string
		change func(*Options)
	}{
		"has no CNI configuration yet": {},
		"10-a.conflist: unexpected end of JSON input": {
			files: map[string]string{"10-a.conflist": list[:40], "20-b.conflist": list},
		},
		"10-a.conflist: name is missing": {files: map[string]string{"10-a.conflist": "null"}},
		"it lists no plugin": {
			files: map[string]string{"10-a.conflist": withPlugins(`{"type": "istio-cni"}`)},
		},
		"plugin 1 has no type": {
			files: map[string]string{"10-a.conflist": withPlugins(`{"type": "ptp"}, 7`)},
		},
		`cniVersion "0.2.0" cannot chain`: {
			files: map[string]string{"10-a.conflist": strings.Replace(list, "1.0.0", "0.2.0", 1)},
		},
		`cniVersion "" cannot chain`: {
			files: map[string]string{
				"10-a.conflist": strings.Replace(list, `"cniVersion": "1.0.0"`, `"cniVersions": ["0.2.0"]`, 1),
			},
		},
		"or change the order": {
			files: map[string]string{"10-a.conf": single, "10-a.conf-b.conf": single},
		},
		"has no 30-c.conflist yet": {map[string]string{"10-a.conflist": list}, func(o *Options) {
			o.ConfName = "30-c.conflist"
		}},
		"00-a.conflist sorts before Mizzen's 02-": {map[string]string{"00-a.conflist": list}, func(o *Options) {
			o.Style = Owned
		}},
		"and become the pod network": {map[string]string{
			"70-multus.conflist": withPlugins(`{"type": "multus"}`),
		}, func(o *Options) { o.Style, o.ConfName = Standalone, "10-istio.conf" }},
		"configuration folder is missing": {change: func(o *Options) { o.ConfDir += "/absent" }},
		"folder of CNI programs is missing": {map[string]string{"10-a.conflist": list}, func(o *Options) {
			o.BinDir += "/absent"
		}},
	} {
		o := newNode(t, c.files)
		if c.change != nil {
			c.change(&o)
		}
		before := seen(o)
		if _, err := New(o).ensure(); err == nil || !strings.Contains(err.Error(), want) || seen(o) != before {
			t.Errorf("want %q and no change; got %v, and %s", want, err, seen(o))
		}
	}
}

func TestAStandaloneFileNeverReplacesANetwork(t *testing.T) {
	for name, contents := range map[string]string{"10-a.conflist": list, "10-a.conf": single} {
		o := newNode(t, map[string]string{name: contents})
		o.Style, o.ConfName = Standalone, name
		_, err := New(o).ensure()
		if err == nil || !strings.Contains(err.Error(), name+" belongs to another plugin") {
			t.Errorf("%s: got %v", name, err)
		}
		check(t, nodetest.Equal(string(nodetest.Must(os.ReadFile(filepath.Join(o.ConfDir, name)))(t)), contents))
	}
	// Istio's own standalone file is ours to replace.
	o := newNode(t, map[string]string{
		standaloneName: `{"cniVersion": "0.3.1", "name": "istio-cni", "type": "istio-cni"}`,
	})
	o.Style = Standalone
	check(t, nodetest.Equal(len(nodetest.Must(New(o).ensure())(t)), 2))
}

func TestAnEditNeverUndoesTheOwners(t *testing.T) {
	o := newNode(t, map[string]string{"10-a.conflist": list})
	path := filepath.Join(o.ConfDir, "10-a.conflist")
	p, err := New(o).plan(nil, []string{path})
	check(t, errors.Join(err, os.WriteFile(path, []byte(withPlugins(`{"type": "newer"}`)), 0o644)))
	if err := p.write(); err == nil || seen(o) != "10-a.conflist net 1.0.0: newer" {
		t.Errorf("got %v, and %s", err, seen(o))
	}
}

func TestWatchFollowsTheOwner(t *testing.T) {
	o := newNode(t, nil)
	ctx, cancel := context.WithCancel(t.Context())
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() { New(o).Watch(ctx, func(Round) {}) })
	after := func(err error, want string) {
		t.Helper()
		check(t, err)
		nodetest.Eventually(t, func() error { return nodetest.Equal(seen(o), "istio-cni; "+want) })
	}
	write := func(name, contents string) error {
		return os.WriteFile(filepath.Join(o.ConfDir, name), []byte(contents), 0o644)
	}

	after(write("10-a.conflist", list), "10-a.conflist net 1.0.0: bridge portmap istio-cni")
	const second = "10-a.conflist net 1.0.0: ptp istio-cni"
	after(write("10-a.conflist", withPlugins(`{"type": "ptp"}`)), second)
	after(os.Remove(filepath.Join(o.BinDir, "istio-cni")), second)
	after(write("05-b.conf", single), "05-b.conflist solo 0.4.0: ptp istio-cni; "+second)
}
