# Prometheus alerts on `squota metrics`, which they expect once a minute.
groups:
  - name: slurm-quota
    rules:
      - alert: SlurmQuotaNoPolicy
        expr: slurm_quota_policy_in_force == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Slurm refuses every job, as slurm-quota has no policy
          description: The policy file is faulty, and there is no earlier one. Run `squota check` on the controller, and mend it. No restart is needed.

      - alert: SlurmQuotaNotAttached
        expr: slurm_quota_attached == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Slurm refuses every job, as slurm-quota cannot attach as the burst buffer plugin
          description: The cause is in slurmctld's log, after "cannot attach", and in `attach_fault` of `squota metrics --json`.

      - alert: SlurmQuotaGovernorStalled
        # The count also stands still in a stale file, which has an alert of its own.
        expr: rate(slurm_quota_governor_passes_total[5m]) == 0 and changes(slurm_quota_collected_timestamp_seconds[5m]) > 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The background thread of slurm-quota has stopped, so blocked jobs may not start
          description: Keep slurmctld's log for a bug report, and restart slurmctld.

      - alert: SlurmQuotaMetricsStale
        expr: time() - slurm_quota_collected_timestamp_seconds > 300
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: slurm-quota has not answered for {{ $value | humanizeDuration }}
          description: Run `squota metrics` by hand. slurmctld may be down, JobSubmitPlugins may lack quota so that no limit binds, or the job that collects may have stopped.

      - alert: SlurmQuotaMetricsMissing
        # The first half finds one cluster of several, and the second a site that has never reported.
        expr: (max_over_time(slurm_quota_collected_timestamp_seconds[1d]) unless slurm_quota_collected_timestamp_seconds) or absent_over_time(slurm_quota_collected_timestamp_seconds[1d])
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Prometheus gets no metrics from slurm-quota, so its other alerts cannot fire
          description: Check that node_exporter is up, and that its textfile folder has a readable slurm_quota.prom.

      - alert: SlurmQuotaPolicyFaulty
        expr: slurm_quota_policy_faulty == 1 and slurm_quota_policy_in_force == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The policy file of slurm-quota is not in force
          description: An earlier policy still binds. `squota` gives the cause, and `squota check` on the controller lists every error.

      - alert: SlurmQuotaGrantsFaulty
        expr: slurm_quota_grants_faulty == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: slurm-quota cannot read or save its grants
          description: The file quota.grants under StateSaveLocation is damaged, or its disk is full. The cause is in slurmctld's log, and in `grants_fault` of `squota metrics --json`.

      - alert: SlurmQuotaPanicked
        expr: increase(slurm_quota_panics_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: slurm-quota recovered from an internal error in the last hour
          description: Report the lines of slurmctld's log that have "panic".

      - alert: SlurmQuotaCannotJudgeJobs
        expr: slurm_quota_held_jobs{reason="QuotaChecking"} > 0 and ignoring (reason) slurm_quota_attached == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} jobs are blocked as QuotaChecking"
          description: The controller's name service has not said who their owners are. Try `id USER` there.

      - alert: SlurmQuotaSubmissionsPutOff
        expr: rate(slurm_quota_asked_again_total[5m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: slurm-quota keeps telling sbatch to ask again
          description: The controller's name service hangs, or a reconfigure has not finished. `sbatch` prints which.

      - alert: SlurmQuotaJobsCannotStart
        expr: slurm_quota_held_jobs{reason=~"Quota.*TooLarge|QuotaNoRule|QuotaNoAccount"} > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} jobs are blocked as {{ $labels.reason }}, which waiting does not cure"
          description: This usually follows a change of policy. `squota why JOBID` names the limit. Change that, or have the owners shrink or cancel the jobs.

      - alert: SlurmQuotaSlowSubmissions
        expr: rate(slurm_quota_hook_seconds_sum[5m]) / rate(slurm_quota_hook_seconds_count[5m]) > 0.05
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: slurm-quota spends {{ $value | humanizeDuration }} on the average submission
          description: Slurm's locks are held meanwhile. Check the controller's load, memory and name service.

      - alert: SlurmQuotaLongLocks
        expr: rate(slurm_quota_lock_seconds_sum[5m]) / rate(slurm_quota_lock_seconds_count[5m]) > 0.02
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: slurm-quota keeps Slurm's locks for {{ $value | humanizeDuration }} at a time
          description: It aims at 0.5 ms. Check the controller's load and memory.

      - alert: SlurmQuotaOverHardLimit
        expr: slurm_quota_usage > slurm_quota_hard_limit unless on (job, instance) slurm_quota_on_limit{mode="audit"} == 1
        for: 1h
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.scope }} {{ $labels.name }} is above the hard limit on {{ $labels.limit }}"
          description: Running jobs are never touched, so this follows a lowered limit, the end of a grant or an operator's pass. It clears as they end.

      - alert: SlurmQuotaSharedLimitFull
        # Usage dips each time that a job ends, so it is averaged.
        expr: avg_over_time(slurm_quota_usage{scope=~"group|account|total"}[1h]) >= 0.9 * slurm_quota_hard_limit and slurm_quota_held_usage > 0
        for: 1d
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.scope }} {{ $labels.name }} has been at its limit on {{ $labels.limit }} for a day, with jobs blocked"
          description: If nodes are idle meanwhile, consider a higher limit or a soft one.
