"""English short forms of first names. Those that do for either sex are left out."""

# Each group of names counts as one word.
NICKNAMES = [
    group.split("/")
    for group in """
    abigail/abby abraham/abe albert/bert alfred/alf andrew/andy/drew angela/angie anna/annie
    anthony/tony antonio/tonio arthur/artie barbara/barb/babs benjamin/ben/benny bernard/bernie
    beverly/bev bradley/brad caroline/carrie charles/chuck/charlie/chas charlotte/lottie
    christine/christina/tina clifford/cliff constance/connie cynthia/cindy daniel/dan/danny
    david/dave/davy deborah/debra/deb/debbie dennis/denny donald/don/donnie dorothy/dot/dottie/dolly
    douglas/doug edward/ed/eddie/ted/teddy/ned eleanor/ellie/nell eugene/gene
    elizabeth/liz/lizzie/beth/betty/betsy/eliza/libby florence/flo francis/frank/frankie
    francisco/paco/pancho frederick/fred/freddie gerald/gerry/jerry gregory/greg guillermo/memo
    harold/hal henry/hank/harry howard/howie isabel/isabella/izzy/bella jacob/jake
    jacqueline/jackie james/jim/jimmy/jamie jeffrey/geoffrey/jeff/geoff jennifer/jen/jenny
    jessica/jess/jessie john/jack/johnny jonathan/jon jose/pepe joseph/joe/joey josephine/josie
    joshua/josh judith/judy katherine/catherine/kathryn/kathleen/kate/katie/kathy/cathy/kitty
    kenneth/ken/kenny kimberly/kim lawrence/laurence/larry leonard/len/lenny louis/lou
    amanda/mandy margaret/maggie/meg/peggy/marge/margie mary/molly/polly matthew/matt
    melissa/missy michael/mike/mikey/mick/mickey michelle/shelly nathan/nathaniel/nate
    nicholas/nick/nicky oliver/ollie pamela/pam patricia/patty/trish/tricia patrick/paddy
    penelope/penny peter/pete philip/phillip/phil raymond/ray rebecca/becky/becca
    richard/rick/ricky/rich/richie/dick robert/rob/robbie/bob/bobby rodney/rod ronald/ron/ronnie
    russell/russ samuel/sammy sandra/sandy sarah/sally/sadie stanley/stan stephanie/steph
    steven/stephen/steve/stevie susan/sue/susie/suzy theresa/teresa/tess theodore/theo
    thomas/tom/tommy timothy/tim/timmy valerie/val victoria/vicky/vicki/tori vincent/vince/vinny
    virginia/ginny walter/walt/wally william/will/willie/bill/billy zachary/zach/zack
    """.split()  # noqa: SIM905
]
