import gc

from .cli import main

gc.freeze()  # The modules last to the end. Searching them for garbage would add a tenth to a short run's CPU.
raise SystemExit(main())
