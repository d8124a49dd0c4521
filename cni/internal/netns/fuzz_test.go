package netns

import (
	"strings"
	"testing"
)

func FuzzCgroups(f *testing.F) {
	f.Add("0::/kubepods.slice/kubepods-pod0a1b2c3d_0000_4000_8000_0123456789ab.slice/cri.scope\n")
	f.Add("1:cpu:/pod0a1b2c3d-0000-4000-8000-0123456789ab/a\n0::/pod0a1b2c3d-0000-4000-8000-0123456789ac")
	f.Fuzz(func(t *testing.T, cgroups string) {
		if uid := podUID(cgroups); uid != "" && (len(uid) != 36 || !strings.Contains(strings.ReplaceAll(cgroups, "_", "-"), "pod"+uid)) {
			t.Fatalf("%q gives %q", cgroups, uid)
		}
	})
}
