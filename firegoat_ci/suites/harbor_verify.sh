# Runs a Harbor task's tests, and exits 0 only for a full reward. It needs bash, as Harbor does.
here=$(cd "${0%/*}" && pwd)
logs=/logs/verifier

stop() { printf '\nError: %s\n' "$1"; exit 1; }

# A verifier with a container of its own has yet to start it.
if [ "$HARBOR_START" ]; then bash -ec "$HARBOR_START" || exit; fi

# Nothing that the agent put in these places may last, be it a file or a link.
rm -rf /tests $logs && mkdir -p $logs && chmod 777 $logs || stop "/tests and $logs could not be emptied"
if [ -d /.harbor/tests ]; then cp -a /.harbor/tests /tests; fi
mkdir -p /tests && cp -a "$here/tests/." /tests && chmod +x /tests/test.sh || stop "the tests could not be copied"
variables=$(< "$here/env.sh")
rm -rf "$here"

(eval "$variables"; exec /tests/test.sh) < /dev/null > $logs/test-stdout.txt 2>&1
cat $logs/test-stdout.txt

LC_ALL=C
gap='[[:space:]]*'
number='[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?'
pair="$gap\"(([^\"\\\\]|\\\\.)*)\"$gap:$gap(true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?)$gap"

# `read` succeeds only if it meets a NUL or its limit.
load() { [ -f "$logs/$1" ] && ! IFS= read -r -d '' -n 65536 text < "$logs/$1"; }

require_full() {
  local value=${2/true/1}
  printf -v value '%.30f' "${value/false/0}"
  [[ $value =~ ^[1-9][0-9]{0,307}\. ]] || stop "$1 is $2, and a pass needs 1"
  printf '\n%s is %s\n' "$1" "$2"
}

check_text() {
  load reward.txt && [[ $text =~ ^$gap($number)$gap$ ]] || stop "reward.txt does not hold one number"
  require_full reward "${BASH_REMATCH[1]}"
}

check_json() {
  local -A rewards
  load reward.json && [[ $text =~ ^$gap\{$pair(,$pair)*\}$gap$ ]] || stop "reward.json is not an object of numbers"
  while [[ $text =~ $pair ]]; do
    rewards["_${BASH_REMATCH[1]}"]=${BASH_REMATCH[3]}
    text=${text#*"${BASH_REMATCH[0]}"}
  done
  if [ "${rewards[_reward]}" ]; then require_full reward "${rewards[_reward]}"; return; fi
  for name in "${!rewards[@]}"; do require_full "${name#_}" "${rewards[$name]}"; done
}

# Harbor prefers reward.json, but a process of the agent's could write that beside the tests' reward.txt.
if [ -e $logs/reward.json ]; then check_json; found=1; else found=; fi
if [ -e $logs/reward.txt ]; then check_text; found=1; fi
[ "$found" ] || stop "the tests wrote neither reward.txt nor reward.json in $logs"
