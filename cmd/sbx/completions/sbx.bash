_PROGRAM() {
	# Bash splits words at = and :, so join what the line has no space between.
	local line=${COMP_LINE-} words=() starts=() i
	for ((i = 0; i <= COMP_CWORD; i++)); do
		if [[ $i == 0 || $line != [![:space:]]* ]]; then
			words+=("${COMP_WORDS[i]}") starts+=("$i")
		else
			words[${#words[@]} - 1]+=${COMP_WORDS[i]}
		fi
		line=${line#*"${COMP_WORDS[i]}"}
	done
	local typed=${words[${#words[@]} - 1]} kind program word
	local replaced=${2-$typed}
	COMPREPLY=()
	{
		read -r kind program
		while IFS=$'\t' read -r word _; do
			if [[ $word == "$typed"* ]]; then COMPREPLY+=("${word#"${typed%"$replaced"}"}"); fi
		done
	} < <(command PROGRAM completion --words -- "${words[@]:1}" 2>/dev/null)

	if [[ $kind == words ]]; then
		compopt +o default 2>/dev/null || true # bash 3 has no compopt
	elif [[ $kind == program ]] && declare -F _command_offset >/dev/null; then
		_command_offset "${starts[program]}"
	elif [[ $kind == program && ${starts[program]} == "$COMP_CWORD" && $typed != */* ]]; then
		while IFS= read -r word; do COMPREPLY+=("$word"); done < <(compgen -c -- "$typed")
	fi
}
complete -o default -F _PROGRAM PROGRAM
