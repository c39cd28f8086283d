# shellcheck shell=bash
# The API under Schemathesis, and under bursts of repeated starts.
tools=$(scripts/tools .ci/service-requirements.txt)
folder=$(mktemp -d)
server=

stop() {
  [ -z "$server" ] || { kill "$server" && wait "$server"; }
  server=
}
trap 'stop; wait; rm -rf "$folder"' EXIT

# Beside the fuzzer, which keeps only one core busy. The build goes first, since it may replace the binary.
"${CARGO:-cargo}" test --workspace --test cli --no-run
hosted "${CARGO:-cargo}" test --workspace --test cli -- --ignored service::bursts >"$folder/bursts.log" 2>&1 &
bursts=$!

# Serves a new store, and sets `url` and `token`.
serve() {
  stop
  export SLACKWATER_HOME=$folder/$1
  token=$("$SLACKWATER" token create fuzz --allow admin)
  "$SLACKWATER" serve --listen 127.0.0.1:0 2>"$folder/$1.log" &
  server=$!
  until url=$(grep -so 'http://.*' "$folder/$1.log"); do
    kill -0 "$server"
    sleep 0.1
  done
}

fuzz() (
  cd "$folder" || exit
  no_proxy=127.0.0.1 "$tools/schemathesis" run "$url/v1/openapi.json" --url "$url" --header "Authorization: Bearer $token" \
    --checks not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,response_schema_conformance \
    --phases coverage,fuzzing --max-examples 10 --seed 1 --suppress-health-check all --warnings off --request-timeout 60 "$@"
)

# These two get a store in which no run ever starts: a made-up address must never be sent anything, and the fuzzer may
# revoke its own token.
apart='^(set_subscription|revoke_token)$'
serve apart
fuzz --include-operation-id-regex "$apart"

# First with paths that name things that exist, so that replies other than 404 are checked too. No call waits.
serve main
cat >"$folder/seed.yml" <<'END'
params: { who: nobody }
nodes:
  work: { run: "echo hello | tee file", next: gate }
  gate: { ask: { text: Go?, choices: [go] } }
END
"$SLACKWATER" workflow push "$folder/seed.yml" --name seed
"$SLACKWATER" run "$folder/seed.yml" --id seed --quiet || [ $? -eq 5 ]
"$SLACKWATER" schedule set seed --workflow seed --cron '0 0 1 1 *'
"$SLACKWATER" webhook set seed --workflow seed >/dev/null
printf '[parameters]\n"query.wait" = 0\n"path.run" = "seed"\n"path.name" = "seed"\n' >"$folder/schemathesis.toml"
fuzz --exclude-operation-id-regex "$apart|^delete_" --phases fuzzing
printf '[parameters]\n"query.wait" = 0\n' >"$folder/schemathesis.toml"
fuzz --exclude-operation-id-regex "$apart"
stop

wait "$bursts" || true
cat "$folder/bursts.log"
grep -q '^test result: ok. 2 passed' "$folder/bursts.log"
