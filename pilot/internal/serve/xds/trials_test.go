package xds

import (
	"testing"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
)

func patchedCluster(name string, content int) *resource.Resource {
	base := part{clusterType, name, 100}.encode()
	return resource.NewPatched(part{clusterType, name, content}.encode(), base, []resource.Patcher{{Name: "patch"}},
		func([]resource.Patcher) *resource.Resource { return base })
}

func TestARefusalThatCrossesANewerPushBlamesNoOtherResource(t *testing.T) {
	trials := newTrials(newStore(nil, nil), &client{}, &request{typeURL: clusterType, sotw: true})
	trials.sent(1, diff{others: []*resource.Resource{patchedCluster("bad", 1), patchedCluster("good", 1)}})
	trials.sent(2, diff{others: []*resource.Resource{patchedCluster("bad", 2)}})
	trials.answered(&request{nonce: "1", rejected: true})
	if good := patchedCluster("good", 1); !trials.takeAgain()["good"] || trials.pick(good) != good {
		t.Error("the other resource is not tried again by itself, with its patch")
	}
}

func TestAPatchThatBreaksManyResourcesIsReportedOnce(t *testing.T) {
	standing := 0
	trials := newTrials(newStore(nil, func(_ Refusal, stands bool) {
		standing += map[bool]int{true: 1, false: -1}[stands]
	}), &client{}, &request{typeURL: clusterType, sotw: true})
	for _, name := range []string{"a", "b"} {
		trials.blame(name, Refusal{}, resource.Patcher{Name: "patch"})
	}
	for i, name := range []string{"", "a", "b"} {
		if trials.forget(name); standing != []int{1, 1, 0}[i] {
			t.Errorf("%d refusals stand once %q has gone", standing, name)
		}
	}
}

func TestASecondMistakeIsNotSaidToKeepAPatchThatHasFailed(t *testing.T) {
	var last Refusal
	trials := newTrials(newStore(nil, func(r Refusal, stands bool) {
		if stands {
			last = r
		}
	}), &client{}, &request{typeURL: clusterType, sotw: true})
	base := part{clusterType, "a", 1}.encode()
	generation := func(digest uint64) *resource.Resource {
		return resource.NewPatched(part{clusterType, "a", 2}.encode(), base,
			[]resource.Patcher{{Name: "patch", Digest: digest}},
			func([]resource.Patcher) *resource.Resource { return base })
	}
	first := generation(1)
	for held, kept := range map[*resource.Resource]bool{first: true, first.Patched.Without[0](): false} {
		trials.forget("a")
		trials.accepted["a"] = held.Version
		trials.sent(1, diff{others: []*resource.Resource{generation(2)}})
		if trials.answered(&request{nonce: "1", rejected: true}); last.By.Digest != 2 || last.Kept != kept {
			t.Errorf("a proxy that holds %s gives %+v", held.Version, last)
		}
	}
}
