// Package workloadapi is the wire schema of the workloads and services that ztunnel is sent.
package workloadapi

//go:generate go run ../../tools/protogen -root .. workloadapi/workload.proto workloadapi/security/authorization.proto

// AddressType is the xDS type URL of [Address].
const AddressType = "type.googleapis.com/istio.workload.Address"
