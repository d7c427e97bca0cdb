"""python -m askrank"""

from askrank.cli import main

if __name__ == "__main__":
    main()
