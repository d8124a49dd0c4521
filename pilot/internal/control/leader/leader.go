// Package leader elects the one replica that writes to the cluster, and runs the writers while it holds the Lease.
// The writers are in the packages beside this one: status, roots, untaint and deployer/controller.
//
// Each writer drains a collection of pending writes, which has an entry only while an object differs from what is
// wanted. So nothing is written twice, a new leader carries on where the last stopped, and a slow or failing API
// server never delays a push.
package leader

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive"
)

// FieldManager is the manager of the fields that the writers set.
const FieldManager = "mizzen"

// Job is work that runs until its context ends, which happens when the replica loses the Lease.
type Job func(context.Context)

// Writers is the set of writers of one control plane, and the clients that they share.
type Writers struct {
	Mesh    *derive.Mesh
	Client  kubernetes.Interface
	Dynamic dynamic.Interface
	// Served returns the resource of a kind in a version that the cluster serves, which is the one to write in.
	Served func(*kinds.Kind) schema.GroupVersionResource
	// Rate and Burst limit the writes of each writer, in requests a second.
	Rate  float64
	Burst int

	jobs []Job
}

// Add registers jobs to run in each term as leader. Call it before the mesh's graph runs.
func (w *Writers) Add(jobs ...Job) { w.jobs = append(w.jobs, jobs...) }

// All returns a job that runs jobs concurrently.
func All(jobs []Job) Job {
	return func(ctx context.Context) {
		var running sync.WaitGroup
		for _, job := range jobs {
			running.Go(func() { job(ctx) })
		}
		running.Wait()
	}
}
