package validation_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

// Each value of a valid object is replaced in turn by each of these that has its type.
var (
	otherTexts = []string{
		"", "*", ".", "~", "a", "A", "a.", "a.1", "a.1.", "1", "a..b", "-a", "*a.b", "*-a.b", "a.*",
		"*.example.com", "a_b",
		"mesh", "a/b", "a/b.c", "/a", "a/", "~/a.b", "192.0.2.1", "::1", "::/0", "a b", "(", "%", "host", ":path", ":a",
		"HTTPS", "tcp", "HTTP_PROXY", "HBONE", "unix:///a", "unix://a", "SIMPLE", "ISTIO_MUTUAL", "PASSTHROUGH", "http",
		"0s", "0.0015s", "1.5s", "-1s", "5xx, reset", "299", "@request.auth.claims", strings.Repeat("a", 64),
	}
	otherNumbers = []float64{-1, 0, 0.00001, 100, 101, 199, 300, 399, 400, 600, 601, 65535, 65536}
)

// variants returns each value that differs from a decoded JSON value in one place.
func variants(value any) (all []any) {
	switch value := value.(type) {
	case string:
		for _, text := range otherTexts {
			all = append(all, text)
		}
	case float64:
		for _, number := range otherNumbers {
			all = append(all, number)
		}
	case []any:
		for i := range value {
			for _, v := range variants(value[i]) {
				all = append(all, slices.Concat(value[:i], []any{v}, value[i+1:]))
			}
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			with := func(name string, v any) {
				changed := maps.Clone(value)
				if delete(changed, key); v != nil {
					changed[name] = v
				}
				all = append(all, changed)
			}
			with(key, nil)
			for _, v := range variants(value[key]) {
				with(key, v)
			}
			if len(key) == 1 || strings.ContainsAny(key, "@/") { // The name of a header or a label.
				for _, name := range otherTexts {
					with(name, value[key])
				}
			}
		}
	}
	return all
}

func generated(t *testing.T) []testCase {
	all := slices.Concat(full, cases)
	for _, c := range full {
		var object struct{ Spec any }
		if err := json.Unmarshal(c.object(t, "name: a"), &object); err != nil {
			t.Fatal(err)
		}
		for _, spec := range variants(object.Spec) {
			text, _ := json.Marshal(spec)
			all = append(all, testCase{kind: c.kind, spec: string(text)})
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	parts := []string{"%", "%A(", ")%", "(", ")", "[", "]", `"`, `["a"`, `,"b"`, "])%", ",", " ", `\`, "a"}
	for range 1500 {
		value := "%A("
		for range random.IntN(6) {
			value += parts[random.IntN(len(parts))]
		}
		all = append(all, headerValue(value+parts[random.IntN(2)*8+2], ""))
	}
	return all
}

func TestIstioRefusesTheSameObjects(t *testing.T) {
	if os.Getenv("ISTIOCTL_BIN") == "" {
		t.Skip("needs Istio: set ISTIOCTL_BIN")
	}
	all := generated(t)
	var input bytes.Buffer
	ours := map[string]string{}
	for i, c := range all {
		name := fmt.Sprint("case-", i)
		object := c.object(t, "name: "+name)
		// What does not decode is not put to Istio, whose message for it names no object.
		if got := verdict(c.kind, name, object); decodes(c.kind, object) {
			ours[name] = got
			fmt.Fprintf(&input, "---\n%s\n", object)
		}
	}
	command := exec.CommandContext(t.Context(), os.Getenv("ISTIOCTL_BIN"), "validate", "-f", "-")
	command.Stdin, command.Env = &input, []string{"KUBECONFIG=" + os.DevNull}
	output, _ := command.CombinedOutput() // It fails, since some objects are not valid.
	warnings, refusals, found := strings.Cut(string(output), "\nError: ")
	if !found {
		t.Fatalf("istioctl refused nothing: %.1000s", output)
	}
	theirs := map[string]string{}
	for _, part := range [][2]string{{"warning", warnings}, {"error", refusals}} {
		for _, name := range regexp.MustCompile(`/shop/(case-\d+)`).FindAllStringSubmatch(part[1], -1) {
			theirs[name[1]] = part[0]
		}
	}
	for i, c := range all {
		name := fmt.Sprint("case-", i)
		got, asked := ours[name]
		if c.kind == "EnvoyFilter" && theirs[name] == "warning" { // Istio warns of every one.
			delete(theirs, name)
		}
		// We may warn where Istio does not.
		if class, _, _ := strings.Cut(got, ": "); asked && class != theirs[name] && class+theirs[name] != "warning" {
			t.Errorf("%.1500s:\nIstio says %q, and we say %q", c.spec, theirs[name], got)
		}
	}
	t.Logf("compared %d objects, of which Istio has something to say of %d", len(ours), len(theirs))
}

func decodes(kind string, object []byte) bool {
	if kind == "EnvoyFilter" {
		return true
	}
	if kind == "Gateway" {
		gateway, err := model.NewCustom[networkingapi.Gateway](object)
		return err == nil && gateway.Unreadable == ""
	}
	service, err := model.NewCustom[networkingapi.VirtualService](object)
	return err == nil && service.Unreadable == ""
}
