package model

import (
	"fmt"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// NewTLSRoute is [NewHTTPRoute] for a TLSRoute.
func NewTLSRoute(route *gatewayv1.TLSRoute) (*Route, error) {
	c := newRouteConverter(route, route.Spec.CommonRouteSpec, route.Status.RouteStatus)
	c.setHostnames(route.Spec.Hostnames)
	for i, rule := range truncate(c, "spec.rules", maxRules, route.Spec.Rules) {
		c.addStreamRule(i, rule.BackendRefs)
	}
	return c.result()
}

// NewTCPRoute is [NewHTTPRoute] for a TCPRoute.
func NewTCPRoute(route *gatewayv1.TCPRoute) (*Route, error) {
	c := newRouteConverter(route, route.Spec.CommonRouteSpec, route.Status.RouteStatus)
	for i, rule := range truncate(c, "spec.rules", maxRules, route.Spec.Rules) {
		c.addStreamRule(i, rule.BackendRefs)
	}
	return c.result()
}

// addStreamRule keeps only the first rule. Such rules have no matches, so that one takes every connection.
func (c *routeConverter) addStreamRule(index int, backends []gatewayv1.BackendRef) {
	path := fmt.Sprintf("spec.rules[%d]", index)
	if index > 0 {
		c.unusedf(path, "the first rule takes every connection")
		return
	}
	var rule RouteRule
	for i, backend := range truncate(c, path+".backendRefs", maxFields, backends) {
		c.addBackend(&rule, fmt.Sprintf("%s.backendRefs[%d]", path, i), backend, nil)
	}
	c.Rules = append(c.Rules, rule)
}
