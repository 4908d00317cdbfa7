# For `promtool test rules`. Each case lists every alert that fires, so it also shows that the others do not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a faulty file is a warning once it has lasted, until it is mended
    interval: 1m
    input_series:
      - &fresh { series: 'slurm_quota_collected_timestamp_seconds{instance="a"}', values: 0+60x1600 }
      - { series: 'slurm_quota_policy_faulty{instance="a"}', values: 1x1 0x7 1x19 0x9 }
      - { series: 'slurm_quota_policy_in_force{instance="a"}', values: 1x40 }
    promql_expr_test:
      - { expr: &firing 'count by (alertname, instance, name, reason) (ALERTS{alertstate="firing"})', eval_time: 6m, exp_samples: [] }
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="SlurmQuotaPolicyFaulty", instance="a"}', value: 1 }
      - { expr: *firing, eval_time: 35m, exp_samples: [] }

  - name: with no policy at all, only the graver alert fires
    interval: 1m
    input_series:
      - *fresh
      - { series: 'slurm_quota_policy_faulty{instance="a"}', values: 1x20 }
      - { series: 'slurm_quota_policy_in_force{instance="a"}', values: 0x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 1m, exp_samples: [] }
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="SlurmQuotaNoPolicy", instance="a"}', value: 1 }

  - name: jobs that cannot be judged are put down to attaching, or else to the name service
    interval: 1m
    input_series:
      - *fresh
      - { series: 'slurm_quota_attached{instance="a"}', values: 0x29 1x30 }
      - { series: 'slurm_quota_held_jobs{instance="a", reason="QuotaChecking"}', values: 3x60 }
    promql_expr_test:
      - { expr: *firing, eval_time: 1m, exp_samples: [] }
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="SlurmQuotaNotAttached", instance="a"}', value: 1 }
      - { expr: *firing, eval_time: 40m, exp_samples: [] }
      - expr: *firing
        eval_time: 50m
        exp_samples:
          - { labels: '{alertname="SlurmQuotaCannotJudgeJobs", instance="a", reason="QuotaChecking"}', value: 1 }

  - name: the governor runs, is restarted, and then stops
    interval: 1m
    input_series:
      - *fresh
      - { series: 'slurm_quota_governor_passes_total{instance="a"}', values: 9000+600x9 0+600x9 5400x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 18m, exp_samples: [] }
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="SlurmQuotaGovernorStalled", instance="a"}', value: 1 }

  - name: a file that is no longer written is stale, and no sign of a stalled governor
    interval: 1m
    input_series:
      - { series: 'slurm_quota_collected_timestamp_seconds{instance="a"}', values: 0+60x9 600x30 }
      - { series: 'slurm_quota_governor_passes_total{instance="a"}', values: 0+600x9 6000x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 17m, exp_samples: [] }
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="SlurmQuotaMetricsStale", instance="a"}', value: 1 }
    alert_rule_test:
      - alertname: SlurmQuotaMetricsStale
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: a, severity: critical }
            exp_annotations:
              summary: slurm-quota has not answered for 20m 0s
              description: Run `squota metrics` by hand. slurmctld may be down, JobSubmitPlugins may lack quota so that no limit binds, or the job that collects may have stopped.

  - name: one cluster of two goes missing
    interval: 1m
    input_series:
      - *fresh
      - { series: 'slurm_quota_collected_timestamp_seconds{instance="b"}', values: 0+60x10 stale }
    promql_expr_test:
      - { expr: *firing, eval_time: 15m, exp_samples: [] }
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="SlurmQuotaMetricsMissing", instance="b"}', value: 1 }

  - name: no cluster has ever reported
    interval: 1m
    input_series: []
    promql_expr_test:
      - { expr: *firing, eval_time: 5m, exp_samples: [] }
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="SlurmQuotaMetricsMissing"}', value: 1 }

  - name: a panic fires for an hour, and a restart is none
    interval: 1m
    input_series:
      - *fresh
      - { series: 'slurm_quota_panics_total{instance="a"}', values: 0x9 1x79 0x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 5m, exp_samples: [] }
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - { labels: '{alertname="SlurmQuotaPanicked", instance="a"}', value: 1 }
      - { expr: *firing, eval_time: 80m, exp_samples: [] }
      - { expr: *firing, eval_time: 100m, exp_samples: [] }

  - name: a reconfigure puts submissions off for a moment, and a hung name service for long
    interval: 1m
    input_series:
      - *fresh
      - { series: 'slurm_quota_asked_again_total{instance="a"}', values: 0 8x28 8+2x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 20m, exp_samples: [] }
      - expr: *firing
        eval_time: 55m
        exp_samples:
          - { labels: '{alertname="SlurmQuotaSubmissionsPutOff", instance="a"}', value: 1 }

  - name: jobs that wait their turn are no fault, but those that never can start are
    interval: 1m
    input_series:
      - *fresh
      - { series: 'slurm_quota_held_jobs{instance="a", reason="QuotaUserCpus"}', values: 5x90 }
      - { series: 'slurm_quota_held_jobs{instance="a", reason="QuotaGroupJobsSoft"}', values: 5x90 }
      - { series: 'slurm_quota_held_jobs{instance="a", reason="QuotaUserCpusTooLarge"}', values: 5x90 }
      - { series: 'slurm_quota_held_jobs{instance="a", reason="QuotaNoRule"}', values: 5x90 }
      - { series: 'slurm_quota_held_jobs{instance="a", reason="QuotaNoAccount"}', values: 5x90 }
    promql_expr_test:
      - { expr: *firing, eval_time: 50m, exp_samples: [] }
      - expr: *firing
        eval_time: 70m
        exp_samples:
          - { labels: '{alertname="SlurmQuotaJobsCannotStart", instance="a", reason="QuotaUserCpusTooLarge"}', value: 1 }
          - { labels: '{alertname="SlurmQuotaJobsCannotStart", instance="a", reason="QuotaNoRule"}', value: 1 }
          - { labels: '{alertname="SlurmQuotaJobsCannotStart", instance="a", reason="QuotaNoAccount"}', value: 1 }

  - name: submissions are absent, quick, and then slow
    interval: 1m
    input_series:
      - *fresh
      - { series: 'slurm_quota_hook_seconds_count{instance="a"}', values: 0x19 0+100x60 }
      - { series: 'slurm_quota_hook_seconds_sum{instance="a"}', values: 0x19 0+0.01x19 1+10x40 }
    promql_expr_test:
      - { expr: *firing, eval_time: 19m, exp_samples: [] }
      - { expr: *firing, eval_time: 39m, exp_samples: [] }
      - expr: *firing
        eval_time: 70m
        exp_samples:
          - { labels: '{alertname="SlurmQuotaSlowSubmissions", instance="a"}', value: 1 }

  - name: locks are short, and then long
    interval: 1m
    input_series:
      - *fresh
      - { series: 'slurm_quota_lock_seconds_count{instance="a"}', values: 0+600x60 }
      - { series: 'slurm_quota_lock_seconds_sum{instance="a"}', values: 0+0.3x19 6+30x40 }
    promql_expr_test:
      - { expr: *firing, eval_time: 19m, exp_samples: [] }
      - expr: *firing
        eval_time: 50m
        exp_samples:
          - { labels: '{alertname="SlurmQuotaLongLocks", instance="a"}', value: 1 }

  - name: usage above a hard limit, but not at it nor in an audit
    interval: 1m
    input_series:
      - *fresh
      - { series: 'slurm_quota_on_limit{instance="a", mode="audit"}', values: 0x90 }
      - { series: 'slurm_quota_on_limit{instance="b", mode="audit"}', values: 1x90 }
      - { series: 'slurm_quota_usage{instance="a", scope="user", name="alice", limit="cpus"}', values: 40x90 }
      - { series: 'slurm_quota_hard_limit{instance="a", scope="user", name="alice", limit="cpus"}', values: 32x90 }
      - { series: 'slurm_quota_usage{instance="a", scope="user", name="bob", limit="cpus"}', values: 32x90 }
      - { series: 'slurm_quota_hard_limit{instance="a", scope="user", name="bob", limit="cpus"}', values: 32x90 }
      - { series: 'slurm_quota_usage{instance="b", scope="user", name="carol", limit="cpus"}', values: 40x90 }
      - { series: 'slurm_quota_hard_limit{instance="b", scope="user", name="carol", limit="cpus"}', values: 32x90 }
    promql_expr_test:
      - { expr: *firing, eval_time: 50m, exp_samples: [] }
      - expr: *firing
        eval_time: 70m
        exp_samples:
          - { labels: '{alertname="SlurmQuotaOverHardLimit", instance="a", name="alice"}', value: 1 }

  - name: only a shared limit that is full and has jobs blocked, even if its usage dips
    interval: 1m
    input_series:
      - *fresh
      - { series: 'slurm_quota_usage{instance="a", scope="group", name="phys", limit="cpus"}', values: 64x700 32 64x900 }
      - { series: 'slurm_quota_hard_limit{instance="a", scope="group", name="phys", limit="cpus"}', values: 64x1600 }
      - { series: 'slurm_quota_held_usage{instance="a", scope="group", name="phys", limit="cpus"}', values: 8x1600 }
      - { series: 'slurm_quota_usage{instance="a", scope="group", name="chem", limit="cpus"}', values: 64x1600 }
      - { series: 'slurm_quota_hard_limit{instance="a", scope="group", name="chem", limit="cpus"}', values: 64x1600 }
      - { series: 'slurm_quota_held_usage{instance="a", scope="group", name="chem", limit="cpus"}', values: 0x1600 }
      - { series: 'slurm_quota_usage{instance="a", scope="group", name="bio", limit="cpus"}', values: 16x1600 }
      - { series: 'slurm_quota_hard_limit{instance="a", scope="group", name="bio", limit="cpus"}', values: 64x1600 }
      - { series: 'slurm_quota_held_usage{instance="a", scope="group", name="bio", limit="cpus"}', values: 8x1600 }
      - { series: 'slurm_quota_usage{instance="a", scope="user", name="alice", limit="cpus"}', values: 64x1600 }
      - { series: 'slurm_quota_hard_limit{instance="a", scope="user", name="alice", limit="cpus"}', values: 64x1600 }
      - { series: 'slurm_quota_held_usage{instance="a", scope="user", name="alice", limit="cpus"}', values: 8x1600 }
    promql_expr_test:
      - { expr: *firing, eval_time: 23h, exp_samples: [] }
      - expr: *firing
        eval_time: 25h
        exp_samples:
          - { labels: '{alertname="SlurmQuotaSharedLimitFull", instance="a", name="phys"}', value: 1 }

  - name: the grants cannot be saved for a moment, and then for long
    interval: 1m
    input_series:
      - *fresh
      - { series: 'slurm_quota_grants_faulty{instance="a"}', values: 1x1 0x7 1x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 6m, exp_samples: [] }
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="SlurmQuotaGrantsFaulty", instance="a"}', value: 1 }
