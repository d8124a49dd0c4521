package conflist

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/containernetworking/cni/pkg/version"

	"github.com/mizzen-mesh/mizzen/cni/internal/protocol"
)

// chainingVersion is the version that we give a network whose own is too old for chained plugins.
const chainingVersion = "0.3.1"

// convertedKey, in a list that we made of a single plugin's file, has the name of that file.
const convertedKey = "mizzen_converted_from"

// document is a network configuration list. Whatever is not ours is carried through unread.
type document struct {
	fields  map[string]json.RawMessage
	plugins []json.RawMessage
	// folder is where runtimes look for more of its plugins, beside the file. It is empty if the list forbids that.
	folder string
}

// parse reads a list, or makes one of a single plugin's configuration.
func parse(data []byte, isList bool) (*document, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	var head struct {
		Name        string            `json:"name"`
		CNIVersion  string            `json:"cniVersion"`
		Versions    []string          `json:"cniVersions"`
		Plugins     []json.RawMessage `json:"plugins"`
		OnlyInlined json.RawMessage   `json:"loadOnlyInlinedPlugins"`
	}
	d := &document{}
	if err := json.Unmarshal(data, &head); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, &d.fields); err != nil {
		return nil, err
	}
	d.plugins = head.Plugins
	switch {
	case head.Name == "":
		return nil, errors.New("name is missing")
	case !isList:
		if !chains(head.CNIVersion) {
			head.CNIVersion = chainingVersion
		}
		// The name stays, because IPAM plugins file their leases under it.
		delete(d.fields, "cniVersion")
		d.plugins = []json.RawMessage{encode(d.fields)}
		// As a single plugin it took no others from the network's folder.
		d.fields = map[string]json.RawMessage{
			"name": encode(head.Name), "cniVersion": encode(head.CNIVersion), "loadOnlyInlinedPlugins": encode(true),
		}
	case !slices.ContainsFunc(append(head.Versions, head.CNIVersion), chains):
		return nil, fmt.Errorf("cniVersion %q cannot chain plugins, which needs 0.3.0 or later", head.CNIVersion)
	case !bytes.EqualFold(bytes.Trim(head.OnlyInlined, `"`), []byte("true")) && filepath.IsLocal(head.Name):
		// libcni takes a string too.
		d.folder = head.Name
	}
	for i, plugin := range d.plugins {
		if describe(plugin).Type == "" {
			return nil, fmt.Errorf("plugin %d has no type", i)
		}
	}
	return d, nil
}

func chains(cniVersion string) bool {
	recent, _ := version.GreaterThanOrEqualTo(cniVersion, "0.3.0")
	return recent
}

type description struct {
	Type     string `json:"type"`
	OwnsFile bool   `json:"owns_file"`
}

// describe is empty for anything that is not a plugin's configuration.
func describe(plugin json.RawMessage) (d description) {
	if json.Unmarshal(plugin, &d) != nil {
		return description{}
	}
	return d
}

func isOurs(plugin json.RawMessage) bool { return describe(plugin).Type == protocol.PluginName }

// ownedByUs reports whether the agent wrote the whole file.
func (d *document) ownedByUs() bool {
	return slices.ContainsFunc(d.plugins, func(p json.RawMessage) bool { return isOurs(p) && describe(p).OwnsFile })
}

// remove takes our entries out, and reports whether there were any.
func (d *document) remove() bool {
	before := len(d.plugins)
	d.plugins = slices.DeleteFunc(d.plugins, isOurs)
	return len(d.plugins) < before
}

// insert makes entry our only one, and reports whether that changed anything. An entry that is right stays where it
// is, or we would fight with another plugin that also wants to be last.
func (d *document) insert(entry protocol.Entry) (changed bool, err error) {
	wanted := encode(entry)
	if i := slices.IndexFunc(d.plugins, isOurs); i > 0 && !slices.ContainsFunc(d.plugins[i+1:], isOurs) {
		// Both are decoded, because an empty selector does not come back as it went in.
		var found, same protocol.Entry
		if json.Unmarshal(d.plugins[i], &found) == nil && json.Unmarshal(wanted, &same) == nil &&
			bytes.Equal(encode(found), encode(same)) {
			return false, nil
		}
	}
	d.remove()
	if len(d.plugins) == 0 {
		return false, errors.New("it lists no plugin that Mizzen's plugin could be chained after")
	}
	d.plugins = append(d.plugins, wanted)
	return true, nil
}

func (d *document) bytes() []byte {
	d.fields["plugins"] = encode(d.plugins)
	return append(encode(d.fields), '\n')
}

// standalone is a network of our plugin alone, for Multus to call.
func standalone(entry protocol.Entry, asList bool) []byte {
	if asList {
		fields := map[string]json.RawMessage{"name": encode(protocol.PluginName), "cniVersion": encode(chainingVersion)}
		return (&document{fields: fields, plugins: []json.RawMessage{encode(entry)}}).bytes()
	}
	return append(encode(struct {
		CNIVersion string `json:"cniVersion"`
		Name       string `json:"name"`
		protocol.Entry
	}{chainingVersion, protocol.PluginName, entry}), '\n')
}

// encode takes only values that always have a JSON form: our own structs, and JSON that has been parsed.
func encode[T any](value T) json.RawMessage {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		panic(err)
	}
	return data
}
