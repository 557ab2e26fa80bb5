version: "2"

run:
  timeout: 10m
  build-tags: [bench, browser, chaos, dist, docker, gpu, long, podman, slurm]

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
        # The layers of gangctl: see "The direction of imports" in docs/development.md.
        client:
          files: ["**/gangctl/internal/client/**"]
          deny:
            - {pkg: caravan/gangctl/internal/cmd/, desc: "only cmd parses flags and prints for people; take options and return values"}
            - {pkg: caravan/gangctl/internal/server/, desc: "client and server share only report; put what both need there"}
            - {pkg: caravan/gangctl/internal/member/, desc: "member runs inside allocations, and only cmd starts it"}
        server:
          files: ["**/gangctl/internal/server/**"]
          deny:
            - {pkg: caravan/gangctl/internal/cmd/, desc: "only cmd parses flags and prints for people; take options and return values"}
            - {pkg: caravan/gangctl/internal/client/, desc: "client and server share only report; put what both need there"}
            - {pkg: caravan/gangctl/internal/member/, desc: "member runs inside allocations, and only cmd starts it"}
        member:
          files: ["**/gangctl/internal/member/**"]
          deny:
            - {pkg: caravan/gangctl/internal/cmd/, desc: "only cmd parses flags and prints for people; take options and return values"}
            - {pkg: caravan/gangctl/internal/client/, desc: "member runs inside allocations, and knows only what the gate gave it"}
            - {pkg: caravan/gangctl/internal/server/, desc: "member runs inside allocations, and knows only what the gate gave it"}
            - {pkg: caravan/gangctl/internal/control/, desc: "member runs inside allocations, and knows only what the gate gave it"}
        control:
          files: ["**/gangctl/internal/control/**"]
          deny:
            - {pkg: caravan/gangctl/internal/cmd/, desc: "only cmd parses flags and prints for people; take options and return values"}
            - {pkg: caravan/gangctl/internal/client/, desc: "control lies below client and server, which call it"}
            - {pkg: caravan/gangctl/internal/server/, desc: "control lies below client and server, which call it"}
            - {pkg: caravan/gangctl/internal/member/, desc: "member runs inside allocations, and only cmd starts it"}
        bottom:
          files: ["**/gangctl/internal/{backoff,config,jobspec,nomad,report,sim,slurmjob}/**"]
          deny:
            - {pkg: caravan/gangctl/internal/cmd/, desc: "only cmd parses flags and prints for people; take options and return values"}
            - {pkg: caravan/gangctl/internal/client/, desc: "the bottom layer imports no layer above it"}
            - {pkg: caravan/gangctl/internal/server/, desc: "the bottom layer imports no layer above it"}
            - {pkg: caravan/gangctl/internal/control/, desc: "the bottom layer imports no layer above it"}
            - {pkg: caravan/gangctl/internal/member/, desc: "member runs inside allocations, and only cmd starts it"}
        no-layer:
          list-mode: strict
          files:
            - "**/gangctl/internal/**"
            - "!**/gangctl/internal/{cmd,client,server,member,control}/**"
            - "!**/gangctl/internal/{backoff,config,jobspec,nomad,report,sim,slurmjob}/**"
          deny:
            - {pkg: $gostd, desc: "this folder is in no layer; move it into one, or give it a rule in .golangci.yml"}
            - {pkg: caravan/, desc: "this folder is in no layer; move it into one, or give it a rule in .golangci.yml"}

        # The layers inside control.
        below-the-loop:
          files: ["**/gangctl/internal/control/**", "!**/gangctl/internal/control/loop/**"]
          deny:
            - {pkg: caravan/gangctl/internal/control/loop, desc: "the loop calls the rest of control, and reads are answered without it"}
        below-query:
          files: ["**/gangctl/internal/control/**", "!**/gangctl/internal/control/{loop,query}/**"]
          deny:
            - {pkg: caravan/gangctl/internal/control/query, desc: "query reads the state that the other packages make, and never the reverse"}
        below-the-state:
          files: ["**/gangctl/internal/control/{life,fit,pin,record}/**"]
          deny:
            - {pkg: caravan/gangctl/internal/control/state, desc: "life, fit, pin and record get what they need as arguments, not from the controller's state"}
            - {pkg: caravan/gangctl/internal/control/accounting, desc: "life, fit, pin and record get what they need as arguments, not from the controller's state"}
            - {pkg: caravan/gangctl/internal/control/snapshot, desc: "life, fit, pin and record get what they need as arguments, not from the controller's state"}
        only-the-loop-writes:
          files: ["**/gangctl/**", "!**/gangctl/internal/control/loop/**"]
          deny:
            - {pkg: caravan/gangctl/internal/control/act, desc: "only the loop writes to Nomad, since it keeps each job to one write at a time"}

        # Tests of pure packages may read fixtures and generate random cases.
        pure-control:
          files: ["**/gangctl/internal/control/{life,fit,pin}/**", "!$test"]
          deny:
            - {pkg: math/rand, desc: "life, fit and pin give the same answer every time; the caller passes secrets and seeds in"}
            - {pkg: crypto/rand, desc: "life, fit and pin give the same answer every time; the caller passes secrets and seeds in"}
            - {pkg: net/http, desc: "life, fit and pin do no I/O"}
            - {pkg: os, desc: "life, fit and pin do no I/O"}
        pure:
          files: ["**/internal/placement/**", "**/internal/sched/**", "**/internal/rounds/**", "!$test"]
          deny:
            - {pkg: github.com/hashicorp/nomad, desc: placement and scheduling know nothing of Nomad}
            - {pkg: github.com/NVIDIA, desc: placement and scheduling know nothing of NVML}
            - {pkg: caravan/internal/gpu, desc: placement and scheduling know nothing of NVML}
            - {pkg: google.golang.org/grpc, desc: placement and scheduling do no I/O}
            - {pkg: net, desc: placement and scheduling do no I/O}
            - {pkg: os, desc: placement and scheduling do no I/O}
            - {pkg: syscall, desc: placement and scheduling do no I/O}
            - {pkg: time, desc: the caller passes the time in}

        # A package for tests has a name that ends in "test", or lies under e2e.
        production:
          files: ["$all", "!$test", "!**/*test/*.go", "!**/e2e/**"]
          deny:
            - {pkg: testing, desc: "production code imports nothing that is meant for tests"}
            - {pkg: net/http/httptest, desc: "production code imports nothing that is meant for tests"}
            - {pkg: github.com/stretchr/testify, desc: "production code imports nothing that is meant for tests"}
            - {pkg: pgregory.net/rapid, desc: "production code imports nothing that is meant for tests"}
            - {pkg: caravan/e2e/, desc: "production code imports nothing that is meant for tests"}
            - {pkg: caravan/gangctl/internal/jobspec/jobtest, desc: "production code imports nothing that is meant for tests"}
            - {pkg: caravan/gangctl/internal/member/peers/peerstest, desc: "production code imports nothing that is meant for tests"}
            - {pkg: caravan/gangctl/internal/nomad/nomadtest, desc: "production code imports nothing that is meant for tests"}
            - {pkg: caravan/internal/gpu/gputest, desc: "production code imports nothing that is meant for tests"}
            - {pkg: caravan/internal/seededtest, desc: "production code imports nothing that is meant for tests"}
            - {pkg: caravan/plugin/schema/schematest, desc: "production code imports nothing that is meant for tests"}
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
