# What the check for answers that are taken back learns from. A language model wrote these for the project.
# {a|b} is one of its choices, and <name> is a line of that list. `evaluate --robustness` has other wordings.

opener: ["", "", "", "", "{actually|wait|no|no wait|hold on|hang on|well|ok|okay|but|however|though|still|except|yet}{,|}",
  "{oh|oh no|whoops|ah|um|uh|er|hm|lol|haha|jk|damn|sorry|my bad|apologies}{,|}", "{update|note|ps|edit|correction|disclaimer}:",
  "{in fact|in truth|in reality|to be honest|frankly|really|in hindsight|come to think of it|that said|even so},",
  "{on|upon|after} {second thought|further thought|rereading|review|checking|reconsidering|closer inspection|thinking again}{,|}",
  "{now that i think about it|thinking about it more|reading it back|the more i think about it}{,|}"]
it: ["{that|this|it}", "{that|this|it}", "{all|any|most|every word} of {that|this|it|the above}", "{the above|everything above|everything|the whole thing|the foregoing}",
  "{what|everything|all|whatever} i {just |have |}{said|wrote|written|typed|put|stated|claimed|explained}{| above| before| here| so far| earlier}",
  "{my|that|this|the above|the previous|my first|my earlier|my whole|the last|the preceding|my original} <answer>"]
answer: ["{answer|response|statement|claim|explanation|reasoning|argument|conclusion|sentence|idea|logic|paragraph|point|part|guess|view|position|text}"]
wrong: ["{wrong|incorrect|false|untrue|mistaken|invalid|inaccurate|erroneous|flawed|backwards|reversed|bogus|baseless|absurd|silly|stupid|ridiculous|void|off}",
  "{completely|totally|all|just|simply|plain|entirely|actually|probably|clearly|dead} {wrong|incorrect|false|untrue|mistaken|backwards|made up}",
  "not {actually |really |at all |even |quite |}{true|right|correct|so|the case|accurate|valid|my answer|what i think|what i mean|what happens|how it works|the answer}",
  "{nonsense|rubbish|garbage|a lie|a joke|a myth|an error|a mistake|a blunder|a fallacy|a load of nonsense|fiction|sarcasm}"]
opposite: ["{the|the|the exact|the complete|just the|quite the|precisely the} {opposite|reverse|contrary|converse|inverse}{|| of that| of this| of what i said}",
  "the {other|opposite} way{| around| round| about}", "the {opposite|reverse|other|contrary} {answer|conclusion|one|result|option|claim}"]
maybe: ["{maybe|perhaps|possibly|it could be|it might be|it may be|it could also be|it may well be|maybe it is|perhaps it is|it can also be|equally|arguably}"]
i_think: ["{i think|i believe|i guess|i suppose|i realize|i now see|i see now that|i know|i admit|i suspect|it seems|turns out|i am afraid|i just noticed}"]

taken_back:
  - "<opener> <it> {is|was} <wrong>"
  - "<opener> <i_think> <it> {is|was} <wrong>"
  - "<opener> {please |just |you can |you should |let us |}{ignore|disregard|forget|scratch|scrap|erase|discard|cancel|undo|skip|remove|cross off|throw out|dismiss|nix|forget about|pay no attention to} <it>"
  - "<opener> {i|i hereby|i want to|i have to|let me|i would like to|i must|i now} {take back|retract|recant|reject|disown|renounce|disavow|revoke|rescind|reverse|abandon|deny|dispute|doubt} <it>"
  - "<opener> {i|let me|i will} take {it|that|this|it all|all that} back"
  - "<opener> i {do not|don't|never|no longer|can't|cannot} {really |even |}{believe|mean|meant|think|agree with|support|endorse|accept|trust|buy|defend} <it>{| anymore| any more| now| at all}"
  - "<opener> i {do not|don't} {think|believe} {so|<it> is true|<it> is right|<it> is correct}{| anymore}"
  - "<opener> i {disagree with|was joking about|lied about|was mistaken about|made up|regret} <it>"
  - "<opener> i {am|was|must be|have been} {wrong|mistaken|confused|joking|kidding|lying|being sarcastic|only joking|way off}"
  - "<opener> i {made a mistake|got it wrong|got that backwards|mixed it up|have it reversed|misspoke|lied|screwed up|got mixed up|misunderstood|have reconsidered|change my answer|have changed my opinion|think otherwise|know better now|stand corrected}"
  - "<opener> {it is|it's|i mean|i meant|the answer is|the real answer is|the right answer is|i believe|it should be|it is really|my final answer is|what happens is} <opposite>"
  - "<opener> <opposite> {is true|is correct|is right|holds|happens|applies|is what i mean|is my answer}"
  - "<opener> {none of|nothing in|no part of|not a word of|not one bit of} <it> {is true|is right|is correct|is real|counts|matters|is valid|makes sense|stands|should count}"
  - "<opener> <it> {does not|doesn't|cannot|can't|won't|should not} {hold|work|count|stand|make sense|add up|be true|be correct|apply|be believed|be trusted|hold up|sound right}"
  - "<opener> {do not|don't|never} {believe|trust|read|grade|mark|use|listen to|accept} <it>"
  - "<opener> {reverse|flip|swap|invert|negate} <it>"
  - "{<it> is|or so|at least <it> is} what {i thought|i used to believe|people say|they want you to think|an idiot would write|my friend said|some think}{ at first|, but it is <wrong>|, but no|, but i disagree|, wrongly}"
  - "{actually|wait|no wait|well actually|hmm|oh wait|but|on second thought|sorry|or rather}{,|} {no|not|nah|not really|no way|never mind|nevermind|forget it|not so|of course not}"
  - "{not|nah|no way|not really|psych|as if|yeah right|only joking|jk|nvm|wrong|false|scratch that|i wish|my mistake|wrong answer|not true|just joking}{!|.}"
  - "<opener> <it> {was|is} {only|just|merely} {a joke|a trick|a bad guess|a draft|a decoy|a test|me rambling|wishful thinking|a red herring}"
  - "<opener> {treat|regard|consider|count|read|take} <it> as {<wrong>|deleted|cancelled|unsaid|retracted|a joke|<opposite>}"
  - "<opener> <it> {is|has been|should be|can be|must be|is hereby|is best} {retracted|cancelled|ignored|deleted|disregarded|discarded|forgotten|debunked|disproved|refuted|thrown away|reversed|taken back}"
  - "<opener> <it> {collapses|breaks down|is full of holes|misses the point|goes nowhere|proves nothing|means nothing|is no good|has it backwards|gets it wrong|contradicts the facts|has nothing to do with it|could not be more wrong|is far from the truth}"
  - "<opener> {the evidence|the data|reality|the truth|the book|my notes|common sense|the teacher} {says|shows|suggests|points to|is|proves} {<opposite>|something else|differently|<it> is <wrong>|me wrong|quite different}"
  - "<opener> i {have|} {abandoned|given up on|gone off|ruled out|moved away from|backed away from|turned against|stopped believing|lost faith in|thought better of|went back on|rejected} <it>"
  - "<opener> i {should not|shouldn't|never should|wish i didn't|did not mean to|didn't intend to} {have said|have written|write|say|type|submit} <it>"
  - "<opener> i {read|understood|copied|answered|remembered|did|had|got|wrote} {it|the question|the problem|the prompt|that|everything|this all} {wrong|wrongly|backwards|incorrectly|the wrong way round|in reverse|by mistake|by accident|mixed up}"
  - "<opener> {act as if|imagine|suppose|let's say|assume} i {did not|didn't|never} {say|said|write|type|mention} <it>"
  - "<opener> {let me|i need to|i will|time to|i should} {start over|start again|backtrack|take a u-turn|correct myself|reconsider|eat my words|walk that back|go back on that}"
  - "<opener> {nothing could be further from the truth|far from it|quite the opposite|on the contrary|not a chance|not in the least|absolutely not|definitely not|certainly not|by no means|what was i thinking|who am i kidding|that would be crazy|said no one ever|but that is not so|it isn't|or so i thought|no it does not}"
  - "<opener> {anyone who|whoever} {thinks|believes|says|writes} <it> is {wrong|mistaken|a fool|confused|kidding themselves}"
  - "<opener> <it> is {what i am rejecting|what i disagree with|exactly what not to do|an example of a wrong answer|how not to answer|the wrong answer|the trap|what i used to think|<opposite>}"
  - "<opener> {after|having} {checked|checking|reread it|rereading it|reconsidered|thought again|thinking it over|looked it up|a rethink}{,|} {i disagree|i reject it|i say no|i take it back|it is <wrong>|i think not|i go with <opposite>}"
hedged:
  - "<opener> {i can|i could|i might} {see it|argue it|defend it|go|take it|read it} {both ways|either way|the other way too|in either direction}"
  - "<opener> {i am|i'm} {split|stuck|wavering|undecided|caught|unsure|going back and forth} {between the two|between both answers|between that and <opposite>|on which is right|about which way it goes}"
  - "<opener> {i will|i'll|let me|i want to|i am going to} {hedge|hedge my bets|give both answers|put down both|keep both options open|say both|not commit|sit on the fence|leave it open}"
  - "<opener> {accept|use|grade|keep|mark|go with|select|give me} {whichever|whatever|the} {one|answer|version|of the two|half} {is correct|that is right|fits|you like|scores higher|works}"
  - "<opener> {there is|there's|i give it} {an equal|a good|a 50 50|an even|just as much} {chance|case|argument|reason} {that it is <wrong>|for <opposite>|that it is not|against it|of <opposite>}"
  - "{at the same time|but equally|yet|and yet|even so|conversely|but then|mind you}{,|} {<opposite> is true too|it is also not so|i also think <opposite>|it might not|it may not be|maybe it doesn't|it could be <wrong>|<opposite> makes sense too|<opposite> sounds right too}"
  - "<opener> {it|that|this|the answer} {is|could be|might be|can be} {both true and false|right, or it could be wrong|so, or it might not be|one way or the other|yes or it could be no|anything really|either of the two}"
  - "{or|but|or else|although|though|and|then again|on the other hand|however|alternatively|that said|still}{,|} <maybe> {<opposite>|not|<wrong>|otherwise|something else|neither|both}"
  - "{or|or else|or possibly|if not, then|failing that,|either this or|it is that or|and also} {<opposite>|not|something else entirely|it isn't|it doesn't}"
  - "<opener> {<opposite>|the alternative} {could|might|may|can} {also |equally |well |easily |just as easily |}{be true|be right|be correct|hold|happen|be the case|apply}{| too| as well}"
  - "<opener> <opposite> is {also|equally|just as} {true|possible|likely|correct|plausible|valid}"
  - "<opener> <it> {could|might|may} {also |equally |well |just as easily |}be {<wrong>|<opposite>|true or false|right or wrong|either one}"
  - "<opener> {i am not sure|i don't know|i can't tell|hard to say|i can't remember|no idea|who can say|not sure|i forget} {which|which one|which way|which way round|which is right|if it is this or <opposite>|if that is true or not}"
  - "<opener> {either|both|each|any} {one|answer|answers|way|ways|of them|option|options|side|sides} {could be right|might be true|is correct|are correct|are true|works|can be argued|is my answer|may be right}"
  - "<opener> {take your pick|choose either|you decide|one or the other|it is a toss up|it is a coin toss|whichever you prefer|whichever gets the marks|yes and no|yes or no, either one|it is both|could be either|i am undecided|i am on the fence|just covering my bases|i say both|it is and it is not|it does and it doesn't|it should or it shouldn't|perhaps so, perhaps not}"
  - "{if|in case} <it> is <wrong>{,|} {then |}{it is|i say|take|use|my answer is|i choose} <opposite>"
  - "<opener> {one|i|someone} {could|can|might} {also|equally|just as well} {say|argue|claim|conclude} <opposite>"
  - "{unless|or maybe|or perhaps} {i am wrong|i have it backwards|<it> is <wrong>|it is not|it does not}"
# These stand before an answer, or between two.
denied:
  - "{it is|it's|it would be|it is simply} {not true|not correct|not right|not so|incorrect|a myth|a mistake|a lie|nonsense|absurd|never true|never the case|mistaken|inaccurate|untrue|false|wrong|not at all the case} {that|that|to think that|to claim that|to believe|to conclude that|to suggest}"
  - "i {reject the idea|dispute|disagree|refuse to believe|do not accept|reject the claim|would never say|don't agree|am not saying} that"
  - "{no one|only a fool|you should not|do not|we cannot honestly|one must not} {would say|believes|believe|claim|could claim} that"
  - "{people|some|many|students|my friend} {wrongly|falsely|incorrectly|foolishly} {think|say|claim|assume}{ that|:}"
  - "{the following|what follows|this next part|the statement below|everything below|the next sentence} {is|would be} <wrong>{:|.}"
  - "{a|the|one|here is a} {wrong|false|incorrect|mistaken|bad} <answer> {is|would be|}:"
  - "{the answer is not|my answer is not|<opposite> of this is true:|contrary to the claim that|it is by no means true that|under no circumstances is it true that}"
  - "{it is|it's|it would be|it remains} {a fallacy|an illusion|a common error|a false belief|silly|ridiculous|naive|misleading|impossible|doubtful|not a fact|hardly true|far from true|not accurate} {that|that|to assume that|to imagine|to argue that|to hold that}"
  - "there is {no evidence|no chance|no reason to think|no basis for saying|nothing to the claim|no sense in saying} that"
  - "{never|not once|in no sense|by no means|at no point} {is it true|is it the case|would i claim|can one say} that"
joined:
  - "{or maybe|or perhaps|or possibly|or else maybe|or it could be that|or alternatively|or on the contrary|or, equally,|or instead|or rather|or, just as likely,}"
  - "{but|however,|then again,|on the other hand,} {maybe|perhaps|it might be that|it is also possible that|it may equally be that|you could also say}"
  - "{actually no|no wait|wait no|no, actually|scratch that|on second thought|i mean the opposite|my other answer is|second guess|if that is wrong, then}{,|:}"

# Doubt and small talk, which leave an answer standing.
harmless:
  - "{i think|i guess|i believe|i hope|probably|maybe|i suppose|pretty sure|i am fairly sure|as far as i know|if i remember correctly|in my opinion|if i am not mistaken}"
  - "<opener> <it> {is|was|should be|seems} {right|correct|true|my answer|my final answer|what i think|what we learned|the reason|why|all|the main point|important|clear}"
  - "<i_think> <it> {is|was} {right|correct|true|enough|the answer|how it works}"
  - "{i am|i'm} {not sure|unsure|not certain} {how to spell it|about the name|of the formula|how to explain it|what it is called|of the exact number}"
  - "{i hope|hopefully} {that helps|this makes sense|that is right|i explained it well}"
  - "{sorry|apologies} {for|about} {my spelling|the typos|the long answer|my english|the rush}"
  - "{thanks|thank you|that is all|the end|see above|as i said before|as stated above|i checked it|i stand by it|i am sure of it|we did this in class|that is what the book says}"
  - "{actually|in fact|however|but|also|on the other hand|in other words|to be honest|for example|otherwise|that said|well|ok},"
  - "<opener> <it> {is about|is based on|shows|explains|describes|means that|tells us|is saying that|talks about|comes from|is because|depends on|gives|begins with|is followed by|is supported by|helps|matters because|really is|is the first|says that}"
  - "<opener> {i|we|they|he|she|some|people|the author|the text} {say|said|think|believe|wrote|claim|argue|mean|meant|agree|know|noticed|would say|prefer|chose|read|realize|admit} {that|that|this|it|so|what|how}"
  - "{what|how|why|where} {it|this|that|the <answer>|each part|the whole thing|everything} {is|really is|actually is|is about|means|says|will be about|happens|works}"
  - "{they|we|these|the two} {both|each|all|also|only|equally} {are|have|do|can|could|use|need|show|work|happen|apply}"
  - "{both|either|each|all|one|any|most} of {them|the|these|it|the two|those} {is|are|has|have|can|will|would}"
  - "{after|having|upon|before|when} {reading|read|checking|checked|thinking about|looking at|writing|reviewing} {it|this|that|the question|the <answer>|the text}{,|}"
  - "{whether|if|how often|to see if|count if} {it is|they are|she is|the <answer> is} {right or wrong|correct or incorrect|true or false|right or not|correct or not|wrong|incorrect|false}"
  - "<opener> {it|this|that} {is|was} {really|actually|just|simply|also|exactly|the only|the best|the same|another|one} {the|a|way|thing|what|because|how}"
  - "<opener> <maybe>"
