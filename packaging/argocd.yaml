# Health checks for Argo CD. Add them to its settings with:
#   kubectl -n argocd patch configmap argocd-cm --patch-file packaging/argocd.yaml
data:
  resource.customizations.health.machineconfiguration.alauda.io_MachineConfig: &health |
    local status = obj.status or {}
    if status.observedGeneration == obj.metadata.generation then
      for _, condition in ipairs(status.conditions or {}) do
        if condition.status == "True" then
          if condition.type == "Ready" then
            return {status = "Healthy", message = condition.message}
          elseif condition.type == "Stalled" then
            return {status = "Degraded", message = condition.message}
          elseif condition.type == "Reconciling" and condition.reason == "Paused" then
            return {status = "Suspended", message = condition.message}
          elseif condition.type == "Reconciling" then
            return {status = "Progressing", message = condition.message}
          end
        end
      end
    end
    return {status = "Progressing", message = "the controller has not seen this generation yet"}
  resource.customizations.health.machineconfiguration.alauda.io_MachineConfiguration: *health
  resource.customizations.health.machineconfiguration.alauda.io_MachineConfigPool: *health
