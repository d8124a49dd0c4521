package deployer

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// These bound the time for which one waypoint can hold up the graph. A strategic merge compares each item of a list
// with every other.
const (
	maxPatch      = 64 << 10
	maxPatchItems = 500
	// maxLiveItems has room for a waypoint's own items, those of its class's patch and those of its Gateway's.
	maxLiveItems = 3 * maxPatchItems
)

// checkLists refuses a patch whose lists would cost too much to merge.
func checkLists(patch []byte) error {
	var value any
	if err := json.Unmarshal(patch, &value); err != nil {
		return err
	}
	if items := countItems(value); items > maxPatchItems {
		return fmt.Errorf(
			"the lists in a patch may have %d items in total, but this patch has %d", maxPatchItems, items)
	}
	return checkRepeats("", value)
}

// countItems counts the items of all the lists in decoded JSON.
func countItems(value any) (items int) {
	switch value := value.(type) {
	case map[string]any:
		for _, entry := range value {
			items += countItems(entry)
		}
	case []any:
		for _, item := range value {
			items += 1 + countItems(item)
		}
	}
	return items
}

// checkRepeats refuses a container or a volume that is named twice, since its lists would be merged once more each
// time.
func checkRepeats(key string, value any) error {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if err := checkRepeats(key, value[key]); err != nil {
				return err
			}
		}
	case []any:
		if !slices.Contains([]string{"containers", "initContainers", "ephemeralContainers", "volumes"}, key) {
			return nil
		}
		names := map[string]bool{}
		for _, item := range value {
			fields, _ := item.(map[string]any)
			if _, directive := fields["$patch"]; directive {
				continue
			}
			name := fmt.Sprint(fields["name"])
			if names[name] {
				return fmt.Errorf("cannot be merged, because two items of %s have the name %.100q", key, name)
			}
			names[name] = true
		}
	}
	return nil
}
