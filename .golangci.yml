version: "2"
run:
  build-tags: [compat, e2e, conformance, soak, grpcnotrace]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, misspell, nilerr, nolintlint, revive, unconvert, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
  settings:
    misspell:
      mode: restricted
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports follow the data: source -> model -> derived collections -> encoded bytes -> streams.
    depguard:
      rules:
        independent:
          deny:
            - {pkg: istio.io/istio, desc: Istio is the peer that we measure against and never a dependency}
        yaml:
          list-mode: lax
          files: ["$all", "!**/internal/document/**", "!**/manifests/internal/gen/**", "!**/internal/testutil/monitoringtest/**", "!**/tests/**", "!$test"]
          deny:
            - {pkg: go.yaml.in/yaml, desc: &reader internal/document is the one reader of YAML and bounds what it costs}
            - {pkg: gopkg.in/yaml, desc: *reader}
            - {pkg: sigs.k8s.io/yaml, desc: *reader}
            - {pkg: sigs.k8s.io/kustomize/kyaml, desc: *reader}
            - {pkg: k8s.io/apimachinery/pkg/util/yaml, desc: *reader}
            - {pkg: k8s.io/apimachinery/pkg/runtime/serializer/yaml, desc: *reader}
        krt:
          list-mode: strict
          files: ["**/pkg/kube/krt/**", "!$test"]
          allow: [$gostd]
        model:
          list-mode: lax
          files: ["**/internal/model/**", "**/internal/kinds/**", "**/internal/literal/**", "**/pkg/config/**", "!$test"]
          deny:
            - {pkg: k8s.io/client-go, desc: only sources and writers touch a Kubernetes client}
            - {pkg: github.com/mizzen-mesh/mizzen/internal/source, desc: sources produce the model}
        # Each folder of pilot/internal imports only those that come before it in docs/internals/architecture.md.
        stages:
          list-mode: lax
          files: ["**/pilot/internal/{registry,attach,authz,ir,translate,emit,derive}/**", "!**/meshtest/**", "!$test"]
          deny:
            - {pkg: k8s.io/client-go, desc: only sources and writers touch a Kubernetes client}
            - {pkg: github.com/mizzen-mesh/mizzen/internal/source, desc: the derivation reads collections and not what feeds them}
            - {pkg: github.com/mizzen-mesh/mizzen/pilot/internal/serve, desc: &after the derivation knows nothing of its users}
            - {pkg: github.com/mizzen-mesh/mizzen/pilot/internal/control, desc: *after}
            - {pkg: github.com/mizzen-mesh/mizzen/pilot/internal/explain, desc: *after}
        registry:
          list-mode: lax
          files: ["**/pilot/internal/registry/**", "!$test"]
          allow: [github.com/mizzen-mesh/mizzen/pilot/internal/registry]
          deny: [&later {pkg: github.com/mizzen-mesh/mizzen/pilot, desc: that is a later stage}]
        attach:
          list-mode: lax
          files: ["**/pilot/internal/{attach,authz}/**", "!$test"]
          allow: [github.com/mizzen-mesh/mizzen/pilot/internal/registry, github.com/mizzen-mesh/mizzen/pilot/internal/attach]
          deny: [*later]
        ir:
          list-mode: strict
          files: ["**/pilot/internal/ir/**", "!$test"]
          allow: [$gostd, github.com/mizzen-mesh/mizzen/internal/model, github.com/mizzen-mesh/mizzen/pkg/kube/krt]
        translate:
          list-mode: lax
          files: ["**/pilot/internal/translate/**", "!$test"]
          deny:
            - {pkg: github.com/mizzen-mesh/mizzen/pilot/internal/emit, desc: &noproxy this works on the IR and knows no proxy's format}
            - {pkg: github.com/envoyproxy, desc: *noproxy}
            - {pkg: github.com/mizzen-mesh/mizzen/pilot/internal/derive, desc: that is a later stage}
        emit:
          list-mode: lax
          files: ["**/pilot/internal/emit/{envoy,grpc,xdsproto}/**", "!$test"]
          allow: [github.com/mizzen-mesh/mizzen/pilot/internal/emit, github.com/mizzen-mesh/mizzen/pilot/internal/ir]
          deny:
            - {pkg: github.com/mizzen-mesh/mizzen/pilot, desc: &pure an emitter reads the IR alone and reports no fault}
            - {pkg: github.com/mizzen-mesh/mizzen/internal/diag, desc: *pure}
            - {pkg: github.com/mizzen-mesh/mizzen/pkg/kube/krt, desc: *pure}
            - {pkg: istio.io/api, desc: *pure}
        explain:
          list-mode: lax
          files: ["**/pilot/internal/explain/**", "!$test"]
          deny:
            - {pkg: github.com/envoyproxy, desc: *noproxy}
            - {pkg: github.com/mizzen-mesh/mizzen/pilot/internal/emit/envoy, desc: *noproxy}
            - {pkg: github.com/mizzen-mesh/mizzen/pilot/internal/serve, desc: explaining a mesh needs no server}
        xds:
          list-mode: lax
          files: ["**/pilot/internal/serve/xds/**", "!$test"]
          deny:
            - {pkg: k8s.io, desc: streams carry encoded resources and know nothing of Kubernetes}
            - {pkg: github.com/mizzen-mesh/mizzen/internal/model, desc: &encoded streams carry encoded resources}
            - {pkg: github.com/mizzen-mesh/mizzen/pilot/internal/derive, desc: *encoded}
            - {pkg: github.com/mizzen-mesh/mizzen/pilot/internal/translate, desc: *encoded}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/mizzen-mesh/mizzen]
