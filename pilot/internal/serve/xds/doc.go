// Package xds serves encoded resources over the aggregated discovery service (ADS), both delta and state of the world
// (SotW). It knows nothing of Kubernetes: package derive gives it resources that are already marshalled.
//
// # From an update to a push
//
// When a pod changes, derive calls [Server.Publish] with an update that has the pod's new Workload. Then:
//
//  1. The store (store.go) applies the whole update under one lock. Addresses and policies each go in a log (log.go),
//     which has one entry for each name, ordered by revision.
//  2. The pacer (pacer.go) wakes the streams: the ztunnel on the pod's node at once, and the others in rounds that are
//     spaced out under sustained change. There is no debounce and no push queue.
//  3. Each stream's session (session.go) asks its watches, one for each subscribed type, what to send. A ztunnel's
//     watch (watch_delta.go) is a cursor into the log, and its diff is the entries after the cursor (log_diff.go).
//  4. The session puts the responses in a safe order (response.go), and the codec (codec.go) hands their bytes to gRPC
//     without a copy. Clients at the same revision share those bytes.
//  5. The stream's other goroutine (receive.go) reads the ACK or NACK, and records it (client.go).
//
// A bulk update, such as a namespace's label that changes thousands of Workloads, is sent in chunks so that other
// changes can overtake it: see chunk.go, backlog.go and sendslot.go.
//
// # A new stream
//
// A stream waits for the first update and is authenticated (admit.go). Its node metadata is parsed (node.go) and
// checked against its identity (verify.go). If the client already holds resources, it is not answered with policies
// that may be older than those (reconnect.go). Its memory and CPU time are charged to its budget (metered.go).
//
// # Watches
//
//	watch_delta.go     addresses (WDS) and policies over delta, for ztunnel
//	watch_sotw.go      the same over SotW
//	watch_owned.go     all the listeners or clusters of a waypoint or a gateway
//	watch_secrets.go   those of its Secrets that it names (SDS)
//	watch_named.go     resources that are derived when a client names them: EDS, and all of gRPC's types
//	rejections.go      the listeners and clusters that a waypoint has rejected and still does not have
//	log_files.go       the files of access logs that a proxy cannot open
//	watch_fallback.go  a proxy's RDS and a gateway's rules (ECDS), with a fallback after a NACK
//
// # Guarantees
//
//   - No client is answered before the first update.
//   - A client sees whole updates only.
//   - A policy reaches a delta client before any Workload that names it, and is removed after the last.
//   - A slow client delays no other.
package xds
