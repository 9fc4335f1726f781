-- Argo CD's health check for a KamusSecret. docs/gitops.md says where it goes.
local status = obj.status or {}
local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end
local ready, decryptable = conditions.Ready, conditions.Decryptable

-- The Secret is still there, so Ready doesn't show this.
if decryptable and decryptable.status == "False" then
  return { status = "Degraded", message = "Decryptable: False. " .. (decryptable.message or "") }
end
if ready and status.observedGeneration == obj.metadata.generation then
  -- On any other health a sync would wait for ever, and so keep out the commit that fixes it.
  return { status = ready.reason == "Synced" and "Healthy" or "Degraded", message = ready.message }
end
return { status = "Progressing", message = "Waiting for the controller" }
