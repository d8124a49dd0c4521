package derive

import (
	"iter"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// wanter is the key of an object, and something that it refers to.
type wanter = krt.Part[model.Key, model.ID]

func wantedCredentials(first *krt.Collection[wanter, struct{}], others ...*krt.Collection[wanter, struct{}]) *krt.Collection[model.ID, struct{}] {
	all := krt.Join("references to credentials", first, others...)
	return krt.Group("wanted credentials", krt.NewIndex(all, func(key wanter, _ struct{}) []model.ID { return []model.ID{key.Name} }), krt.Same,
		func(*krt.Context, model.ID, iter.Seq2[wanter, struct{}]) (struct{}, bool) { return struct{}{}, true })
}
