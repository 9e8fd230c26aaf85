# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The guest's end of guest.py. A request is a token and a script, each ended by
# a NUL. The reply is the token, stdout, the token, stderr, the token, the exit
# status and a newline.
#
# Scripts run in the background, so that one that hangs leaves the guest usable,
# and write to files, so that what they leave running cannot disturb a reply.

# Without job control, background commands would ignore SIGINT.
set -m
mkdir /run/agent

while read -r -d '' token && IFS= read -r -d '' script; do
	{
		files=/run/agent/$token
		(
			set -e -o pipefail
			eval "$script"
		) </dev/null >"$files.out" 2>"$files.err"
		printf '%s\n' $? >"$files.status"
		printf %s "$token" >"$files"
		exec cat "$files" "$files.out" "$files" "$files.err" "$files" "$files.status"
	} &
	disown
done
