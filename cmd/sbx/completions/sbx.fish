function __PROGRAM_complete
	set -l words (commandline -opc)
	set -l typed (commandline -ct)
	set -l lines (command PROGRAM completion --words -- $words[2..] "$typed" 2>/dev/null)
	switch "$lines[1]"
	case words
		string join \n -- $lines[2..]
	case files
		# Fish offers files to a command that it knows nothing of.
		complete -C "__PROGRAM_files $typed"
	case 'program *'
		set -e words[1..(string split ' ' -- $lines[1])[2]]
		complete -C (string join ' ' -- (string escape -- $words) "$typed")
	end
end
complete -c PROGRAM -e
complete -c PROGRAM -f -a '(__PROGRAM_complete)'
