// Package wasm assembles a small plugin for the proxy-wasm ABI, so that tests need no compiler for one.
package wasm

import (
	"encoding/binary"
	"slices"
)

// Header is the one that the plugin sets.
const Header = "x-plugin"

// The instructions that the plugin uses, and the one type of its values.
const (
	end      = 0x0b
	call     = 0x10
	drop     = 0x1a
	localGet = 0x20
	load     = 0x28
	constant = 0x41
	i32      = 0x7f
)

// The layout of its memory. Header is at 0. The two words hold the address and the size of the plugin's settings, for
// which it hands out the rest.
const (
	settingsAddress = 16
	settingsSize    = 20
	heap            = 32
)

// The numbers of the ABI's buffers and header maps.
const (
	requestHeaders = 0
	upstreamData   = 3
	pluginSettings = 7
)

// imports are the functions of the host, in the order of their indexes. Each takes five numbers and returns one.
var imports = []string{"proxy_get_buffer_bytes", "proxy_replace_header_map_value", "proxy_set_buffer_bytes"}

// number pushes one below 64, which takes a single byte.
func number(n byte) []byte { return []byte{constant, n} }

// settings pushes the address and the size of the plugin's settings.
var settings = slices.Concat(number(settingsAddress), []byte{load, 2, 0}, number(settingsSize), []byte{load, 2, 0})

func callHost(name string, arguments ...[]byte) []byte {
	return append(slices.Concat(arguments...), call, byte(slices.Index(imports, name)), drop)
}

type function struct {
	name                string
	parameters, results int
	body                []byte
}

var functions = []function{
	{"proxy_abi_version_0_2_1", 0, 0, nil},
	{"proxy_on_memory_allocate", 1, 1, number(heap)},
	{"proxy_on_context_create", 2, 0, nil},
	{"proxy_on_configure", 2, 1, append(callHost("proxy_get_buffer_bytes", number(pluginSettings), number(0),
		[]byte{localGet, 1}, number(settingsAddress), number(settingsSize)), number(1)...)},
	{"proxy_on_request_headers", 3, 1, append(callHost("proxy_replace_header_map_value", number(requestHeaders),
		number(0), number(byte(len(Header))), settings), number(0)...)},
	{"proxy_on_upstream_data", 3, 1, append(callHost("proxy_set_buffer_bytes", number(upstreamData), number(0),
		number(0), settings), number(0)...)},
}

// Plugin returns a module. As an HTTP filter, it sets [Header] on each request to its own settings. As a network
// filter, it puts those in front of whatever the server says.
func Plugin() []byte {
	signature := func(parameters, results int) []byte {
		return slices.Concat([]byte{0x60}, sized(slices.Repeat([]byte{i32}, parameters)),
			sized(slices.Repeat([]byte{i32}, results)))
	}
	types := [][]byte{signature(5, 1)}
	exports := [][]byte{append(sized([]byte("memory")), 2, 0)}
	var imported, declared, bodies [][]byte
	for _, name := range imports {
		imported = append(imported, slices.Concat(sized([]byte("env")), sized([]byte(name)), []byte{0, 0}))
	}
	for i, f := range functions {
		types, declared = append(types, signature(f.parameters, f.results)), append(declared, []byte{byte(1 + i)})
		exports = append(exports, append(sized([]byte(f.name)), 0, byte(len(imports)+i)))
		bodies = append(bodies, sized(slices.Concat([]byte{0}, f.body, []byte{end})))
	}
	onePage := []byte{0, 1}
	data := slices.Concat([]byte{0}, number(0), []byte{end}, sized([]byte(Header)))
	return slices.Concat([]byte("\x00asm\x01\x00\x00\x00"), section(1, types...), section(2, imported...),
		section(3, declared...), section(5, onePage), section(7, exports...), section(10, bodies...), section(11, data))
}

func sized(content []byte) []byte {
	return append(binary.AppendUvarint(nil, uint64(len(content))), content...)
}

func section(id byte, items ...[]byte) []byte {
	return append([]byte{id}, sized(append([]byte{byte(len(items))}, slices.Concat(items...)...))...)
}
