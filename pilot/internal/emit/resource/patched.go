package resource

import (
	"encoding/base64"
	"encoding/binary"
	"slices"
	"strings"
	"sync"

	"github.com/cespare/xxhash/v2"
)

// Patcher is an EnvoyFilter that has changed a resource.
type Patcher struct {
	Namespace, Name string
	Generation      int64
	// Digest, Checked and Failed are as in [ir.EnvoyFilter].
	Digest          uint64
	Checked, Failed bool
}

// Patched is what the server needs if Envoy refuses a resource that EnvoyFilters have changed.
type Patched struct {
	// Suspects are the patchers that could be the cause.
	Suspects []Patcher
	// Without has a function for each suspect, which makes the resource as if that one had failed. With several
	// suspects, one more does so for them all.
	Without []func() *Resource
}

// The version of a patched resource is its own, that of the resource before any patch, and a tag for each patcher, with
// dots between. So the version that a proxy holds tells any replica what has changed since.
const (
	halfTag = 8
	// failedMark ends the tag of a patcher that has not been applied.
	failedMark = "!"
)

func (p Patcher) tag(failed bool) string {
	const half = halfTag * 6 / 8
	name := binary.BigEndian.AppendUint64(nil, xxhash.Sum64String(p.Namespace+"/"+p.Name))[:half]
	tag := base64.RawURLEncoding.EncodeToString(binary.LittleEndian.AppendUint64(name, p.Digest)[:2*half])
	if failed || p.Failed {
		return tag + failedMark
	}
	return tag
}

// FailedIn reports whether a version of a resource goes without the patcher, in any generation of that.
func (p Patcher) FailedIn(version string) bool {
	return slices.ContainsFunc(strings.Split(version, "."), func(tag string) bool {
		return strings.HasPrefix(tag, p.tag(false)[:halfTag]) && strings.HasSuffix(tag, failedMark)
	})
}

// NewPatched marks r as what some patchers have made of base. Without makes it again, as if some had failed.
func NewPatched(r, base *Resource, by []Patcher, without func(failed []Patcher) *Resource) *Resource {
	marked := func(r *Resource, failed []Patcher) *Resource {
		parts := []string{r.Version, base.Version}
		for _, p := range by {
			parts = append(parts, p.tag(slices.Contains(failed, p)))
		}
		r = r.withVersion(strings.Join(parts, "."))
		r.Fallback = base.Fallback
		return r
	}
	p := &Patched{Suspects: slices.DeleteFunc(slices.Clone(by), func(p Patcher) bool { return p.Checked || p.Failed })}
	add := func(failed ...Patcher) {
		p.Without = append(p.Without, sync.OnceValue(func() *Resource { return marked(without(failed), failed) }))
	}
	for _, suspect := range p.Suspects {
		add(suspect)
	}
	if len(p.Suspects) > 1 {
		add(p.Suspects...)
	}
	if r = marked(r, nil); len(p.Suspects) > 0 {
		r.Patched = p
	}
	return r
}

// Edited compares a patched resource with an earlier version. It returns the places in [Patched.Suspects] of those that
// are new or have changed. Alone means that there is one, and that nothing else differs.
func (r *Resource) Edited(since string) (suspects []int, alone bool) {
	now, then := strings.Split(r.Version, ".")[1:], strings.Split(since, ".")
	if len(then) > 1 {
		then = then[1:]
	}
	for i, p := range r.Patched.Suspects {
		if !slices.Contains(then, p.tag(false)) {
			suspects = append(suspects, i)
		}
	}
	if len(suspects) != 1 || now[0] != then[0] {
		return suspects, false
	}
	name := r.Patched.Suspects[suspects[0]].tag(false)[:halfTag]
	isEdited := func(tag string) bool { return strings.HasPrefix(tag, name) }
	return suspects, slices.Equal(slices.DeleteFunc(now[1:], isEdited), slices.DeleteFunc(then[1:], isEdited))
}

// withVersion returns a copy that has another version.
func (r *Resource) withVersion(version string) *Resource {
	size := fieldSize(len(version)) + fieldSize(len(r.Name)) + r.Size() - int(r.anyAt)
	head := append(appendHeader(appendHeader(nil, fieldResources, size), fieldVersion, len(version)), version...)
	versionEnd := len(head)
	head = append(appendHeader(head, fieldName, len(r.Name)), r.Name...)
	out := &Resource{delta: string(head) + r.delta[r.anyAt:], anyAt: int32(len(head)), Class: r.Class}
	out.Name, out.Version = out.delta[len(head)-len(r.Name):len(head)], out.delta[versionEnd-len(version):versionEnd]
	if r.parts != nil {
		out.parts = new(append([]string{out.delta}, r.Parts()[1:]...))
	}
	return out
}
