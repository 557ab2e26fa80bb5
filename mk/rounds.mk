# DATA is a folder with Gavel's simulation_throughputs.json, or one that holds such a folder named gavel.
ROUNDS_TABLE = $(firstword $(wildcard $(DATA)/simulation_throughputs.json $(DATA)/gavel/simulation_throughputs.json))
ROUNDS = bin/gangctl sim rounds -throughputs "$(ROUNDS_TABLE)" -cluster v100=36,p100=36,k80=36 -seeds 3

.PHONY: bench-rounds
bench-rounds: build ## Run the experiments of docs/throughput.md; DATA=FOLDER has Gavel's table
	@test -n "$(ROUNDS_TABLE)" || { echo "DATA must be a folder that holds simulation_throughputs.json; see docs/throughput.md" >&2; exit 1; }
	$(GO) test -run '^$$' -bench . ./internal/rounds/maxmin
	$(ROUNDS) -rate 0.8,1.6,2.4,3.2,4,4.4,4.8,5.2,5.6 -measure 4000:5000 -compare -plot bin/rounds.png
	$(ROUNDS) -rate 4 -measure 1000:2000 -allocation fifo,max-min-fairness -compare -restart-cost 30
	$(ROUNDS) -rate 2.4 -multi-gpu -measure 1000:2000 -allocation fifo,max-min-fairness -placement strided,fgd,fgd-plus,bestfit,random
