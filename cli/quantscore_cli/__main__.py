from quantscore_cli.launch import main

main()
