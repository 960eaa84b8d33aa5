#!/usr/bin/env bash
# Creates or updates an additional environment for the slow tests, and prints its path.
#   spark35   Spark 3.5 on Python 3.13, the last Python whose functions it can pickle
#   airflow   Airflow and its Spark and Kubernetes providers, without bnspark
#   seaweedfs SeaweedFS, an S3 server
set -euo pipefail
source "$(dirname "$0")/setup.sh"
create_venv
cd "$ROOT"

case ${1:-} in
    spark35)
        python=$(ensure_python_version 3.13)
        requirements=(--requirements pyproject.toml pyspark==3.5.10)
        ;;
    airflow)
        python=$VENV/bin/python
        requirements=(apache-airflow-core==3.4.1 apache-airflow-providers-apache-spark==6.4.1
            apache-airflow-providers-cncf-kubernetes==12.1.1)
        ;;
    seaweedfs)
        [ -x "$CACHE/seaweedfs/bin/weed" ] || install_from_conda_forge "$CACHE/seaweedfs" seaweedfs ||
            exit_with_error "The S3 tests need SeaweedFS. Install micromamba, mamba or conda, or put weed on PATH."
        echo "$CACHE/seaweedfs"
        exit
        ;;
    *) exit_with_error "usage: scripts/environment.sh spark35|airflow|seaweedfs" ;;
esac

environment=$CACHE/$1-$("$python" -c 'import sysconfig; print(sysconfig.get_python_version())')
[ -x "$environment/bin/python" ] || run_uv venv --clear --python "$python" "$environment"
run_uv pip install --exact --python "$environment" "${requirements[@]}"
echo "$environment"
