package derive_test

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive/meshtest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// recordIR writes down the IR of each waypoint among the clients.
func recordIR(mesh *meshtest.Mesh, clients []client) []byte {
	var archive txtar.Archive
	for _, c := range clients {
		if c.Gateway != "" {
			mesh.Graph.Read(func(ctx *krt.Context) {
				config := mesh.Gateway(ctx, c.proxy())
				config.Layout = nil // The rest shows all that follows from it.
				text := outline(reflect.ValueOf(config), 0) + "\n"
				archive.Files = append(archive.Files, txtar.File{Name: "gateway " + c.Gateway, Data: []byte(text)})
			})
		}
		gateway := model.Key{Namespace: c.Namespace, Name: c.Waypoint}
		name := "waypoint " + gateway.String()
		if c.Waypoint == "" || slices.ContainsFunc(archive.Files, func(f txtar.File) bool { return f.Name == name }) {
			continue
		}
		mesh.Graph.Read(func(ctx *krt.Context) {
			text := outline(reflect.ValueOf(mesh.Waypoint(ctx, gateway)), 0)
			archive.Files = append(archive.Files, txtar.File{Name: name, Data: []byte(text + "\n")})
		})
	}
	return txtar.Format(&archive)
}

// outline writes a value much as Go does, without its zero fields, and on one line if that is short.
func outline(v reflect.Value, depth int) string {
	if text, is := reflect.TypeAssert[fmt.Stringer](v); is && v.Kind() != reflect.Pointer &&
		v.Type() != reflect.TypeFor[ir.Locality]() {
		return text.String()
	}
	var parts []string
	switch v.Kind() {
	case reflect.Pointer:
		return outline(v.Elem(), depth)
	case reflect.Interface:
		return v.Elem().Type().Name() + " " + outline(v.Elem(), depth)
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && !value.IsZero() {
				parts = append(parts, field.Name+": "+outline(value, depth+1))
			}
		}
	case reflect.Slice:
		for _, item := range v.Seq2() {
			parts = append(parts, outline(item, depth+1))
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			parts = append(parts, outline(key, depth+1)+": "+outline(value, depth+1))
		}
		slices.Sort(parts)
	default:
		if v.Kind() == reflect.String {
			return strconv.Quote(v.String())
		}
		return fmt.Sprint(v)
	}
	if line := strings.Join(parts, ", "); len(line) <= 110 && !strings.Contains(line, "\n") {
		return "{" + line + "}"
	}
	indent := "\n" + strings.Repeat(" ", depth)
	return "{" + indent + " " + strings.Join(parts, indent+" ") + indent + "}"
}
