// Package debug serves what the control plane holds, to callers on loopback.
package debug

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/pilot/internal/derive"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/xds"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

type routes struct {
	mesh *derive.Mesh
	xds  *xds.Server
}

// Handler serves everything under /debug/. The routes show the whole mesh and ask for no credentials, so they answer
// only those who can reach loopback, as kubectl port-forward does.
func Handler(mesh *derive.Mesh, server *xds.Server, profile bool) http.Handler {
	r := routes{mesh, server}
	mux := http.NewServeMux()
	var index strings.Builder
	add := func(path, help string, handle http.HandlerFunc) {
		mux.HandleFunc("GET "+path, handle)
		fmt.Fprintf(&index, "%-18s %s\n", path, help)
	}
	add("/debug/graph", "the collections and their sizes, as Mermaid", func(w http.ResponseWriter, _ *http.Request) {
		writeText(w, mesh.Graph.Mermaid())
	})
	add("/debug/podcache", "the pod IP cache; ?ip= picks one address", r.podCache)
	add("/debug/resources", "what is served, less secrets; ?type=, ?name= and ?proxy= keep those that contain the text",
		r.resources)
	add("/debug/syncz", "the connected clients", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, server.Clients())
	})
	if profile {
		add("/debug/pprof/", "Go's profiles", pprof.Index)
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	}
	mux.HandleFunc("GET /debug/{$}", func(w http.ResponseWriter, _ *http.Request) { writeText(w, index.String()) })

	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if from, err := netip.ParseAddrPort(request.RemoteAddr); err != nil || !from.Addr().IsLoopback() {
			http.Error(w,
				"debug routes answer only requests from localhost; use kubectl port-forward", http.StatusForbidden)
			return
		}
		mux.ServeHTTP(w, request)
	})
}

// podCache lists the pods at each IP.
func (r routes) podCache(w http.ResponseWriter, request *http.Request) {
	ips := map[netip.Addr][]string{}
	if text := request.FormValue("ip"); text != "" {
		ip, err := netip.ParseAddr(text)
		if err != nil {
			http.Error(w, fmt.Sprintf("ip: %q is not an IP address", text), http.StatusBadRequest)
			return
		}
		ips[ip] = []string{}
	}
	r.mesh.Graph.Read(func(ctx *krt.Context) {
		if len(ips) == 0 {
			for _, pod := range r.mesh.Cache.Endpoints.All(ctx) {
				for _, ip := range pod.IPs {
					ips[ip] = nil
				}
			}
		}
		for _, ip := range slices.Collect(maps.Keys(ips)) {
			for key := range r.mesh.Cache.ByIP.Fetch(ctx, ip) {
				ips[ip] = append(ips[ip], key.String())
			}
			slices.Sort(ips[ip])
		}
	})
	writeJSON(w, ips)
}

// The writers drop their errors, which only say that the caller has gone.

func writeText(w http.ResponseWriter, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, text)
}

func writeJSON[T any](w http.ResponseWriter, value T) {
	w.Header().Set("Content-Type", "application/json")
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(value)
}
