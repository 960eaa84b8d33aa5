#!/usr/bin/env bash
# Sets up ./.venv, simulates sensor readings, and learns a network from them by spark-submit in local mode.
# Arguments are passed to the job, for example: scripts/demo.sh --max-lag 2
set -euo pipefail
source "$(dirname "$0")/setup.sh"
set_up_environment spark
cd "$ROOT"

log_info "Simulating 1,000,000 hourly readings of 500 machines"
mkdir -p out
python -c 'from bnspark.datasets import simulate_readings
simulate_readings(machine_count=500, hour_count=2000).to_parquet("out/readings.parquet")'

log_info "Learning a network from the readings"
spark-submit --master 'local[*]' --load-spark-defaults --properties-file conf/spark-local.conf \
    --driver-java-options -Dlog4j2.configurationFile=conf/log4j2.properties \
    jobs/learn_network.py out/readings.parquet --time-column time --entity-column machine --target fault \
    --output out/model --overwrite "$@"

log_info "Open $ROOT/out/model/report.html, or run .venv/bin/bnspark --help"
