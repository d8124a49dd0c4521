// Package ztunnel reads what ztunnel's admin port serves at /config_dump, and makes tables of it.
package ztunnel

import (
	"encoding/json"
	"errors"
	"net/netip"
	"time"
)

// Dump is the part of a ztunnel's state that is shown.
type Dump struct {
	Workloads    []entry[workload]          `json:"workloads"`
	Services     []entry[service]           `json:"services"`
	Policies     []entry[policy]            `json:"policies"`
	Certificates []entry[identity]          `json:"certificates"`
	Local        map[string]entry[localPod] `json:"workloadState"`
}

// Parse reads a dump.
func Parse(text []byte) (*Dump, error) {
	var dump Dump
	if err := json.Unmarshal(text, &dump); err != nil {
		return nil, err
	}
	if dump.Workloads == nil {
		return nil, errors.New("this is not a ztunnel's /config_dump: the key \"workloads\" is missing")
	}
	return &dump, nil
}

// entry keeps its text beside the fields that are read, so that JSON output has whatever ztunnel said.
type entry[T any] struct {
	fields T
	text   json.RawMessage
}

func (e *entry[T]) UnmarshalJSON(text []byte) error {
	e.text = append(e.text[:0], text...)
	return json.Unmarshal(text, &e.fields)
}

type waypoint struct {
	// Destination is NAMESPACE/HOSTNAME or NETWORK/ADDRESS.
	Destination string `json:"destination"`
}

type workload struct {
	UID       string   `json:"uid"`
	Name      string   `json:"name"`
	Namespace string   `json:"namespace"`
	Addresses []string `json:"workloadIps"`
	Hostname  string   `json:"hostname"`
	Node      string   `json:"node"`
	Protocol  string   `json:"protocol"`
	Status    string   `json:"status"`
	Waypoint  waypoint `json:"waypoint"`
	// NetworkMode is HostNetwork for a pod that has its node's addresses.
	NetworkMode string `json:"networkMode"`
}

type service struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Hostname  string `json:"hostname"`
	// VIPs have the form NETWORK/ADDRESS.
	VIPs   []string `json:"vips"`
	Blocks []struct {
		CIDR netip.Prefix `json:"cidr"`
	} `json:"cidrVips"`
	Waypoint  waypoint `json:"waypoint"`
	Endpoints map[string]struct {
		WorkloadUID string `json:"workloadUid"`
	} `json:"endpoints"`
}

type policy struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Action    string `json:"action"`
	Scope     string `json:"scope"`
}

type identity struct {
	Name  string        `json:"identity"`
	State string        `json:"state"`
	Chain []certificate `json:"certChain"`
	Roots []certificate `json:"rootCerts"`
}

type certificate struct {
	// Serial is in decimal.
	Serial    string    `json:"serialNumber"`
	NotBefore time.Time `json:"validFrom"`
	NotAfter  time.Time `json:"expirationTime"`
}

// localPod is a pod that this ztunnel serves.
type localPod struct {
	Info struct {
		Name      string `json:"name"`
		Namespace string `json:"namespace"`
	} `json:"info"`
	Connections struct {
		Inbound  []connection `json:"inbound"`
		Outbound []connection `json:"outbound"`
	} `json:"connections"`
}

type connection struct {
	Source string `json:"src"`
	// Original is what the client asked for, and Actual where that led.
	Original string `json:"originalDst"`
	Actual   string `json:"actualDst"`
	Protocol string `json:"protocol"`
}
