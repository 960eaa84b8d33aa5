#!/usr/bin/env bash
# Lints the report's template, scripts and styles, and checks their format. With --write, applies automatic fixes.
# The linter is installed in the npm cache, outside the repository.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
cd "$ROOT"

required_version=$(cat .node-version)
PATH=$CACHE/node$required_version/bin:$PATH
node -e "process.exit(parseInt(process.versions.node) < $required_version ? 1 : 0)" 2>/dev/null ||
    install_from_conda_forge "$CACHE/node$required_version" "nodejs=$required_version" ||
    exit_with_error "The report linter requires Node.js $required_version. Install it."
hash -r

exec npx --yes @biomejs/biome@2.6.13 check --error-on-warnings \
    --config-path=scripts/biome.json "$@" bnspark/report
