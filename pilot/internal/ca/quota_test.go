package ca

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/mizzen-mesh/mizzen/pilot/internal/identity"
)

func TestEachCallerHasAQuotaOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q quota
		expect := func(caller identity.Caller, want int) {
			t.Helper()
			granted := 0
			for granted <= callerBurst && q.take(caller) == nil {
				granted++
			}
			if granted != want {
				t.Fatalf("%+v was granted %d requests, want %d", caller, granted, want)
			}
		}
		expect(identity.Caller{Pod: "a"}, callerBurst)
		expect(identity.Caller{Pod: "a", NamedCluster: true}, 0)
		expect(identity.Caller{Pod: "b"}, callerBurst)
		time.Sleep(time.Second)
		expect(identity.Caller{Pod: "a"}, callerRate)
		time.Sleep(2 * time.Minute)
		if expect(identity.Caller{Pod: "a"}, callerBurst); len(q.callers) != 1 {
			t.Errorf("%d callers are remembered, want only the one that is asking", len(q.callers))
		}
	})
}
