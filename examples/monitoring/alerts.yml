# Prometheus alert rules for Caravan. They expect a scrape job named caravan, as in prometheus.yml.
groups:
  - name: caravan
    rules:
      - alert: CaravanNoLeader
        expr: absent(caravan_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No controller leads, so no Caravan job starts.
          description: Running jobs go on. Run "gangctl doctor".

      - alert: CaravanControllerDown
        expr: up{job="caravan"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The controller at {{ $labels.instance }} doesn't answer.
          description: See its log, and start it again.

      - alert: CaravanSlowCycles
        expr: histogram_quantile(0.9, sum by (le) (rate(caravan_cycle_seconds_bucket[10m]))) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A tenth of the cycles take over {{ $value | humanizeDuration }}.
          description: A cycle only computes, so look at the controller's processors and memory.

      - alert: CaravanSlowWrites
        expr: histogram_quantile(0.9, sum by (le) (rate(caravan_write_seconds_bucket[10m]))) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A tenth of the controller's writes take over {{ $value | humanizeDuration }}.
          description: Look at the load of Nomad's servers, and for clients that don't answer.

      - alert: CaravanRollbacks
        expr: sum(increase(caravan_rollbacks_total[30m])) > 10
        labels: {severity: warning}
        annotations:
          summary: Admitted gangs keep going back to the queue.
          description: Jobs without the hold may be taking their room, or a node is slow. "gangctl status" has the reasons.

      - alert: CaravanPreemptionStorm
        expr: sum(increase(caravan_preemptions_total[30m])) > 30
        labels: {severity: warning}
        annotations:
          summary: Many gangs are being stopped to make room.
          description: Look at the quotas and priorities.

      - alert: CaravanUnhealthyGPUs
        expr: sum by (pool, model) (caravan_gpus{healthy="false"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.model }} in pool {{ $labels.pool }} get no new work."
          description: Run "gangctl gpus" for the causes. The GPUs of a node that is down, draining or ineligible count too.

      - alert: CaravanLongWait
        expr: max by (queue) (caravan_longest_wait_seconds) > 24 * 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A job in queue {{ $labels.queue }} was submitted {{ $value | humanizeDuration }} ago, and waits.
          description: Run "gangctl status" for the reason.

      - alert: CaravanQueueBelowQuota
        expr: >-
          max by (queue) (caravan_queue_demand_gpus) > 0
          and max by (queue) (caravan_queue_used_gpus + caravan_queue_demand_gpus) <= max by (queue) (caravan_queue_quota_gpus)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Queue {{ $labels.queue }} waits for GPUs that its quota guarantees.
          description: The quotas may add up to more than the healthy GPUs, or its jobs fit no node.

      - alert: CaravanFragmented
        expr: sum(caravan_gpus_fragmented) / sum(caravan_gpus) > 0.15 and sum(caravan_jobs{state="queued"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value | humanizePercentage }} of all GPUs are stranded while jobs wait."
          description: The dashboard shows where. Jobs may ask for too much CPU or memory for each GPU.

      - alert: CaravanInvalidJobs
        expr: max(caravan_jobs{state="invalid"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} Caravan jobs are invalid, and will never start."
          description: Run "gangctl status" for the causes and fixes.

      - alert: CaravanJournalFailing
        expr: max by (outbox) (caravan_journal_failing) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The journal's outbox "{{ $labels.outbox }}" can't pass its entries on.
          description: Scheduling goes on, and the entries wait in Nomad. Run "gangctl doctor" for the cause.

      - alert: CaravanJournalFilling
        expr: max by (outbox) (caravan_journal_fill_ratio) > 0.5
        labels: {severity: critical}
        annotations:
          summary: The journal's outbox "{{ $labels.outbox }}" is {{ $value | humanizePercentage }} full.
          description: Mend its receiver before entries are dropped. Run "gangctl doctor" for the cause.

      - alert: CaravanJournalDropped
        expr: sum by (outbox) (increase(caravan_journal_dropped_total[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: The journal's outbox "{{ $labels.outbox }}" has dropped entries.
          description: Its receiver lacks some jobs or output of this time. For "history", so may the bill.
