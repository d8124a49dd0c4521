-- Takes a batch of OTLP log records, and leaves a line of JSON for each that is within the limits. Each of Envoy's
-- workers has its own counts. Past SHARED lines in a window, only a source that has had none gets one, and the callers
-- of one namespace get PER_NAMESPACE of those.
local WINDOW_SECONDS, PER_SOURCE, PER_NAMESPACE, SHARED, MOST = 5, 50, 10, 250, 500
local window, counts, late, total, skipped = 0, {}, {}, 0, 0

local function varint(text, at)
  local value, scale = 0, 1
  while text:byte(at) >= 128 do
    value, scale, at = value + (text:byte(at) - 128) * scale, scale * 128, at + 1
  end
  return value + text:byte(at) * scale, at + 1
end

-- Lists the values of a field of a protobuf message. They are messages or strings.
local function values(message, number)
  local found, at = {}, 1
  while at <= #message do
    local tag, size
    tag, at = varint(message, at)
    if tag % 8 == 1 or tag % 8 == 5 then
      at = at + (tag % 8 == 1 and 8 or 4)
    else
      size, at = varint(message, at)
      if tag == number * 8 + 2 then found[#found + 1] = message:sub(at, at + size - 1) end
      if tag % 8 == 2 then at = at + size end
    end
  end
  return found
end

-- Returns the attributes that have a value, and their names in order.
local function attributes(record)
  local fields, names = {}, {}
  for _, pair in ipairs(values(record, 6)) do
    local name, value = values(pair, 1)[1], values(values(pair, 2)[1] or "", 1)[1] or ""
    if value ~= "" and value ~= "-" and not fields[name] then
      fields[name], names[#names + 1] = value, name
    end
  end
  return fields, names
end

local function admit(fields)
  local now = math.floor(os.time() / WINDOW_SECONDS)
  if now ~= window then window, counts, late, total = now, {}, {}, 0 end
  local source = (fields.chain or "") .. " " .. (fields.route or "") .. " " .. (fields.caller or "")
  local count = counts[source] or 0
  if count >= PER_SOURCE or total >= (count == 0 and MOST or SHARED) then return false end
  local namespace = total >= SHARED and (fields.caller or ""):match("/ns/([^/]+)/")
  if namespace then
    late[namespace] = (late[namespace] or 0) + 1
    if late[namespace] > PER_NAMESPACE then return false end
  end
  counts[source], total = count + 1, total + 1
  return true
end

local function policy(fields)
  local details = fields.details or ""
  local rule = details:match("^rbac_access_denied_matched_policy%[(.*)%]$")
  if rule == "none" then return fields.if_unmatched end
  return rule or details:find("^ext_authz") and fields.if_custom or details:find("^jwt_authn") and fields.if_token
end

local function escape(byte) return ("\\u%04x"):format(byte:byte()) end

local function line(fields, names)
  if not fields.policy then
    fields.policy, names[#names + 1] = policy(fields), "policy"
  end
  local parts = {'{"log":"refusals"'}
  for _, name in ipairs(names) do
    if name == "code" then
      parts[#parts + 1] = '"code":' .. fields.code
    elseif fields[name] and not name:find("^if_") then
      parts[#parts + 1] = '"' .. name .. '":"' .. fields[name]:sub(1, 512):gsub('[%c"\\\128-\255]', escape) .. '"'
    end
  end
  if skipped > 0 then parts[#parts + 1], skipped = '"skipped":' .. skipped, 0 end
  return table.concat(parts, ",") .. "}\n"
end

function envoy_on_request(handle)
  local body, lines = handle:body(), {}
  -- The first five bytes are gRPC's frame.
  for _, resource in ipairs(values(body:getBytes(5, body:length() - 5), 1)) do
    for _, scope in ipairs(values(resource, 2)) do
      for _, record in ipairs(values(scope, 2)) do
        local fields, names = attributes(record)
        if admit(fields) then lines[#lines + 1] = line(fields, names) else skipped = skipped + 1 end
      end
    end
  end
  handle:streamInfo():dynamicMetadata():set("refusal_log", "lines", table.concat(lines))
  handle:respond({[":status"] = "200", ["content-type"] = "application/grpc", ["grpc-status"] = "0"})
end
