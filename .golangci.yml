version: "2"

run:
  timeout: 10m
  build-tags: [bench, chaos, dist, docker, gpu, long, podman]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - exptostd
    - gocritic
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - predeclared
    - testifylint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        pure:
          files: ["**/internal/placement/**", "**/internal/sched/**", "!$test"]
          deny:
            - {pkg: github.com/hashicorp/nomad, desc: placement and scheduling know nothing of Nomad}
            - {pkg: github.com/NVIDIA, desc: placement and scheduling know nothing of NVML}
            - {pkg: caravan/internal/gpu, desc: placement and scheduling know nothing of NVML}
            - {pkg: google.golang.org/grpc, desc: placement and scheduling do no I/O}
            - {pkg: net, desc: placement and scheduling do no I/O}
            - {pkg: os, desc: placement and scheduling do no I/O}
            - {pkg: syscall, desc: placement and scheduling do no I/O}
            - {pkg: time, desc: the caller passes the time in}
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    nolintlint:
      require-explanation: true
      require-specific: true
    testifylint:
      disable: [float-compare, require-error]
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
