package ztunnel

import (
	"encoding/json"
	"time"
)

// Expiries reads from a dump when each identity's certificate expires, and keeps nothing else of it. The time is
// zero for an identity that has none.
func Expiries(dump []byte) (map[string]time.Time, error) {
	var part struct {
		Certificates []identity `json:"certificates"`
	}
	err := json.Unmarshal(dump, &part)
	expiries := map[string]time.Time{}
	for _, held := range part.Certificates {
		expiries[held.Name] = time.Time{}
		if len(held.Chain) > 0 {
			expiries[held.Name] = held.Chain[0].NotAfter
		}
	}
	return expiries, err
}
