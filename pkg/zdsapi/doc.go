// Package zdsapi is the wire schema of ZDS, over which the node agent hands pods to ztunnel.
package zdsapi

//go:generate go run ../../tools/protogen -root .. zdsapi/zds.proto
