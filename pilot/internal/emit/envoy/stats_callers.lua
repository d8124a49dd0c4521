-- Finds the labels of a tunnel's caller, under the keys of stats_labels.go. Each of Envoy's workers runs a copy with
-- its own variables.
--
-- The principal and the namespace come from the certificate. The rest comes from the header baggage, which the caller
-- writes, and each new claim there makes new series. So callers have quotas, past which they are counted as unknown.

local PRINCIPALS_OF_NAMESPACE, CLAIMS_OF_NAMESPACE, CLAIMS_OF_PRINCIPAL = 100, 200, 50
-- What has opened no tunnel for this many seconds gives up its place.
local IDLE = 24 * 60 * 60
local UNKNOWN = "unknown"
local NO_CLAIM = { w = UNKNOWN, a = UNKNOWN, v = "latest", c = UNKNOWN }
local MEMBERS = {
  ["k8s.deployment.name"] = "w", ["k8s.cronjob.name"] = "w", ["k8s.job.name"] = "w", ["k8s.pod.name"] = "w",
  ["service.name"] = "a", ["service.version"] = "v", ["k8s.cluster.name"] = "c",
}

-- For each owner, when each of its entries was last seen.
local quotas = {}

local function admits(owner, entry, limit)
  local now, quota = os.time(), quotas[owner] or { used = 0, seen = {} }
  quotas[owner] = quota
  if not quota.seen[entry] then
    for old, seen in pairs(quota.seen) do
      if now - seen > IDLE then
        quota.seen[old], quota.used, quotas[old] = nil, quota.used - 1, nil
      end
    end
    if quota.used >= limit then
      return false
    end
    quota.used = quota.used + 1
  end
  quota.seen[entry] = now
  return true
end

local function readClaim(baggage)
  local claim = {}
  for key, value in pairs(NO_CLAIM) do
    claim[key] = value
  end
  for member in baggage:sub(1, 2048):gmatch("[^,]+") do
    local name, value = member:match("^ *([%w.]+)=([%w._-]+) *$")
    if MEMBERS[name] and #value <= 253 then
      claim[MEMBERS[name]] = value
    end
  end
  return claim
end

function envoy_on_request(handle)
  local stream = handle:streamInfo()
  local principal = stream:downstreamSslConnection():uriSanPeerCertificate()[1] or UNKNOWN
  local namespace = principal:match("^spiffe://[^/]+/ns/([^/]+)/sa/") or UNKNOWN
  local claim = readClaim(handle:headers():get("baggage") or "")
  local entry = table.concat({ principal, claim.w, claim.a, claim.v, claim.c }, ",")
  if not admits("principals of " .. namespace, principal, PRINCIPALS_OF_NAMESPACE) then
    principal, claim = UNKNOWN, NO_CLAIM
  elseif not (admits(principal, entry, CLAIMS_OF_PRINCIPAL) and
      admits("claims of " .. namespace, entry, CLAIMS_OF_NAMESPACE)) then
    claim = NO_CLAIM
  end
  local metadata = stream:dynamicMetadata()
  metadata:set("mz", "p", principal)
  metadata:set("mz", "n", namespace)
  for key, value in pairs(claim) do
    metadata:set("mz", key, value)
  end
end
