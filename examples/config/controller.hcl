# gangctl agent -config controller.hcl
#
# Every setting is optional. The controller finds Nomad by NOMAD_ADDR and NOMAD_TOKEN.

log_level = "info"

# A gang that is not placed whole within this time is rolled back and queued again.
start_timeout = "2m"

# The wait before a gang restarts begins at restart_delay, and doubles up to max_restart_delay.
restart_delay     = "1s"
max_restart_delay = "5m"

placement {
  policy = "fgd-plus"
}

# A proxy in front of Nomad. Jobs need no hold if their users point NOMAD_ADDR at it.
# proxy {
#   bind       = "127.0.0.1:4645"
#   jobs       = "gpus" # Or "keys", for only those with a gang_* key, or "all".
#   namespaces = ["*"]
# }

# The history of all jobs is kept in SQLite, in the data folder. Several controllers need PostgreSQL.
# history {
#   url           = "postgres://caravan@db.example.com/caravan"
#   password_file = "/etc/caravan/database-password"
#   retention     = "730d"
#   prices        = { H100 = 2.5 } # For one GPU and one hour.
# }
